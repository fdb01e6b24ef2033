"""Which split each image is in, and what a run trains and validates on."""
