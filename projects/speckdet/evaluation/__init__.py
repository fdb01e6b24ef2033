"""Scoring as the AI-TOD benchmark does."""
