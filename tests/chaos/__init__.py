"""Teaching through three nodes while everything breaks, and people change their minds."""
