"""`check_op` and `check_model`, which run in their caller's process."""
