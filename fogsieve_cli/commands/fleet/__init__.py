"""The commands that look at the fleet, or change it."""
