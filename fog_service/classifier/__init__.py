"""What the node does with a head: answer with it, among a region's classes too, and export it."""
