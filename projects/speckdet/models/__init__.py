"""Model files, and getting a model ready to run."""
