"""A scene: opening it, its bands, its values and its place on the ground."""
