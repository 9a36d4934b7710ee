"""The registry of operators, and their float64 values and derivatives."""
