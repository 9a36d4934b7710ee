"""Programs: graphs with their values, which a search generates and a file stores. See docs/search.md."""
