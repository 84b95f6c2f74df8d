"""The shell that both services run in: REST, access, settings and a database."""
