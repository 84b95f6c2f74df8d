"""From stored vectors to a head. Pure: arrays and a random generator."""
