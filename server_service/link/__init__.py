"""The server's end of the link to each node."""
