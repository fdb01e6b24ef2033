"""What a config takes from its data."""
