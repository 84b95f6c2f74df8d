"""Finding things in a counting region: pure functions over the CNN's middle stages."""
