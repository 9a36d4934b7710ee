"""Known defects: which failures they explain, and the files that list them."""
