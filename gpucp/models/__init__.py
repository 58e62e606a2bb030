"""Models that fit every replicate of a batch at once."""
