"""The server: stores vectors, trains heads and publishes them to every node."""
