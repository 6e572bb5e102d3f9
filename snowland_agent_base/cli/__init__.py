"""The `snowland` command."""
