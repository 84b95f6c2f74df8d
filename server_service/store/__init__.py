"""The server's database, on SQLite or PostgreSQL."""
