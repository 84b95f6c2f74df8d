"""What the nodes have taught: parcels taken in, classes, rounds, and who has which label."""
