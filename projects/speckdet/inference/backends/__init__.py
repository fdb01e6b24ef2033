"""What runs a network on tiles."""
