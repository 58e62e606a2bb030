"""The conformal layer: scores, groups and thresholds."""
