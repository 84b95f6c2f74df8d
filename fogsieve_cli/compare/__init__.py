"""Trying profiles on a user's images, with no service running."""
