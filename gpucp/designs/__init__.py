"""Sampling designs: their samples, their folds and what they promise."""
