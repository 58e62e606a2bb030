"""Networks to try a design on: the Twitch data sets, a synthetic stand-in and two simulated populations."""

from gpucp.datasets.dataset import Dataset
from gpucp.datasets.populations import snowball_population, walk_population
from gpucp.datasets.synthetic import synthetic_twitch
from gpucp.datasets.twitch import cached_twitch_gamers, musae_twitch, twitch_gamers

__all__ = [
    "Dataset",
    "cached_twitch_gamers",
    "musae_twitch",
    "snowball_population",
    "synthetic_twitch",
    "twitch_gamers",
    "walk_population",
]
