"""The `fogsieve` command."""
