"""The node's REST routes and its page."""
