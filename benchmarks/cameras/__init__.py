"""Cameras: CPU time beside the usual script, how many fit, and what they get right."""
