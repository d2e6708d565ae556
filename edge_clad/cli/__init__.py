"""The commands. Each parses, calls the `Station` and formats."""
