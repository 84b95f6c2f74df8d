"""How fast a node is, beside other ways to serve the same CNN."""
