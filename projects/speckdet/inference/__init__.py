"""Running a model over images of any size."""
