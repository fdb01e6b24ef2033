"""The stored formats, and the way from a stored config back to objects."""
