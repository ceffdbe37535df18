"""The `imgeonet` command."""
