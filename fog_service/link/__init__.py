"""The node's end of the link to the server."""
