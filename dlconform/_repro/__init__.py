"""Scripts that reproduce a failure."""
