"""What the node does with a head: answer, measure its accuracy, export it."""
