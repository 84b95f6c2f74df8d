"""When to train, and on what."""
