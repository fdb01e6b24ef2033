"""A review: its folder, the `Review` class, and the page that drives it."""
