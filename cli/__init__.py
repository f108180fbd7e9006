"""The `housemates` command."""
