"""The data that every layer shares: graphs, dtypes, calls, targets, mismatches and results."""
