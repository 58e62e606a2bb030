"""The four experiments of Lunde (2023), arXiv 2306.07252. docs/paper.md has the results and our choices."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gpucp import datasets
from gpucp.backend import get_device
from gpucp.backend.streams import Streams
from gpucp.errors import InputError, check_choice
from gpucp.io.files import PathLike
from gpucp.paper.simulations import snowball_experiment, walk_experiment
from gpucp.paper.table import Table
from gpucp.paper.twitch import GAMERS, MUSAE, Plan, ego_experiment, twitch_walk_experiment

__all__ = ["Table", "run_experiments"]

EXPERIMENTS = ("1", "2", "3", "4")
# The paper's text gives no count for experiment 1, which takes experiment 2's.
RUNS = 500
WALKS = 100
QUICK_DIVISOR = 10


def run_experiments(
    experiments: Sequence[str] = EXPERIMENTS, *, twitch: PathLike | None = None, musae: PathLike | None = None,
    quick: bool = False, random_state: int | None = 0, device: str = "auto",
) -> Iterator[Table]:  # fmt: skip
    """A table for each experiment and network, as it finishes. Arguments and files are checked at once.

    Experiments 3 and 4 use Twitch Gamers from `twitch` or from the cache, and otherwise its synthetic
    stand-in. Nothing is downloaded. With `musae`, a folder or zip, they also run on Twitch DE and ENGB.
    """
    wanted = {check_choice("experiments", str(number), EXPERIMENTS) for number in experiments}
    if not wanted:
        raise InputError(f"experiments must name one or more of {', '.join(EXPERIMENTS)}", "experiments")
    streams, device = Streams.of(random_state), get_device(device).name
    runs, walks = (count // QUICK_DIVISOR if quick else count for count in (RUNS, WALKS))
    networks = _networks(twitch, musae, streams, device) if wanted & {"3", "4"} else []
    jobs: dict[str, list[Callable[[], Table]]] = {
        "1": [partial(snowball_experiment, runs, streams, device)],
        "2": [partial(walk_experiment, runs, streams, device)],
        "3": [partial(ego_experiment, data, plan, streams) for data, plan in networks],
        "4": [partial(twitch_walk_experiment, data, plan, walks, streams) for data, plan in networks],
    }
    return (job() for number in sorted(wanted) for job in jobs[number])


def _networks(
    twitch: PathLike | None, musae: PathLike | None, streams: Streams, device: str
) -> list[tuple[datasets.Dataset, Plan]]:
    networks = []
    if musae is not None:
        networks = [(datasets.musae_twitch(musae, language, device=device), plan) for language, plan in MUSAE.items()]
    if twitch is None and datasets.cached_twitch_gamers() is None:
        print("Twitch Gamers was not given, so a synthetic stand-in takes its place.", file=sys.stderr)
        gamers = datasets.synthetic_twitch(random_state=streams.state, device=device)
    else:
        gamers = datasets.twitch_gamers(twitch, download=False, device=device)
    networks.insert(0, (gamers, GAMERS))
    for data, plan in networks:
        plan.hubs(data)
    return networks
