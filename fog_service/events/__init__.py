"""Changes of state: stored on the node, and delivered in order, at least once."""
