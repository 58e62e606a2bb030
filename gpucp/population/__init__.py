"""Estimates of a population from one sample."""
