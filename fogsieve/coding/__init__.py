"""Vectors and heads as the fewest bytes, and back."""
