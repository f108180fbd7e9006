"""Event logs: reading, writing, splitting and simulating them."""
