"""From cameras to the states of their regions."""
