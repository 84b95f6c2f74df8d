"""The node's SQLite database."""
