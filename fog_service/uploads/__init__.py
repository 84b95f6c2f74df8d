"""From a request's files and archives to pictures."""
