"""Teach a fleet of camera sites new image classes over thin links."""
