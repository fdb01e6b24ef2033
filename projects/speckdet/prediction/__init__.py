"""Running a detector over files and folders, and writing what it finds."""
