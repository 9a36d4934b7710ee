"""`check_sync`: whether a user's own push makes a replica compute as its source does."""
