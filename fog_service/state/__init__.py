"""The owners of what changes while a node runs.

Each changes only through its own methods, on the event loop, and then rings the node's bell.
"""
