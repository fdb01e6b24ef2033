"""A labelled data set: reading it, checking it and dividing it."""
