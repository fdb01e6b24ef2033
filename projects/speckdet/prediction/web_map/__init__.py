"""The map of `--format html`: where each input lies on it, and its imagery and objects."""
