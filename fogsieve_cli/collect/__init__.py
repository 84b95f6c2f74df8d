"""Filling a class folder from the web."""
