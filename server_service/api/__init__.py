"""The server's REST routes and its page."""
