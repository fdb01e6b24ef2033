"""What is repaired in a data set, and what is an error."""
