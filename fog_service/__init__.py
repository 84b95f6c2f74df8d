"""The fog node: images in, retained vectors out, predictions on the spot."""
