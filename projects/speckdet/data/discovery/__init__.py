"""Finding a data set's files: its images, its label files and its lists."""
