"""Where and when a scene was taken."""
