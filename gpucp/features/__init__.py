"""The rows that a model sees."""
