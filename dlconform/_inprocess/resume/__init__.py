"""`check_resume`: whether training that was saved and loaded goes on as if it had never stopped."""
