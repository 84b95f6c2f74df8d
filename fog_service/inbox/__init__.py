"""Unlabelled pictures: which to keep, which to ask about, and what the answers say of accuracy."""
