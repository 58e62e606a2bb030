"""A generated stand-in for the Twitch Gamers network (Rozemberczki and Sarkar, 2021).

Degrees and views follow fixed quantile curves, so their published figures hold for every random state.
Each node's degree is split into edges that it starts (follows) and edges that it receives (followers),
and the two kinds of stub are matched at random, mostly within a language. Hubs follow few nodes, which
keeps the transitivity as low as the real network's; a plain configuration model joins all of its hubs.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real

import numpy as np

from gpucp.backend import Array, get_device
from gpucp.backend.streams import Streams
from gpucp.datasets.dataset import Dataset
from gpucp.datasets.twitch import GAMERS_FEATURES
from gpucp.errors import InputError
from gpucp.graph.graph import Graph
from gpucp.tables.ids import NodeIds

# The real network's figures.
N_NODES = 168_114
N_EDGES = 6_797_557
MEDIAN_DEGREE = 32
MAX_DEGREE = 35_279
LEAF_SHARE = 0.02
AFFILIATE_SHARE = 0.485
MEAN_VIEWS = 188_162
MAX_VIEWS = 384_000_000
MEAN_LIFE_TIME = 1_542
LARGE_LANGUAGES = {"EN": 0.74, "DE": 0.056, "FR": 0.04, "ES": 0.034, "RU": 0.029}

# Our own choices.
SMALL_LANGUAGES = [f"L{rank}" for rank in range(6, 22)]
HUB_DEGREE = 4_000
HUB_SHARE = 125 / N_NODES
MEDIAN_VIEWS = 4_000
MATURE_SHARE = 0.47
OWN_LANGUAGE_SHARE = 0.85
# Follows grow as this power of the degree. It sets the transitivity.
FOLLOW_EXPONENT = 0.65

# Below this scale there are too few nodes for the mean degree.
MIN_SCALE = 0.01
MAX_SCALE = 100
PEAK_BYTES_PER_EDGE = 50


def synthetic_twitch(scale: float = 1.0, random_state: int | None = 0, device: str = "auto") -> Dataset:
    """A synthetic network with the size and shape of Twitch Gamers, and `scale` times its nodes and edges.

    The mean degree is the same at every scale. Below scale 1 the largest degree and views shrink in proportion.
    """
    from scipy.special import ndtri

    if isinstance(scale, bool) or not isinstance(scale, Real) or not MIN_SCALE <= float(scale) <= MAX_SCALE:
        raise InputError(f"scale must be a number from {MIN_SCALE} to {MAX_SCALE}, got {scale!r}")
    device = get_device(device).name
    n_nodes, n_edges = round(N_NODES * scale), round(N_EDGES * scale)
    get_device("cpu").check_fits(PEAK_BYTES_PER_EDGE * n_edges, f"a synthetic Twitch graph of scale {scale:g}")
    rng = Streams.of(random_state).generator("synthetic_twitch")

    # A normal score for each rank, ascending. Ranks are dealt to nodes at random, so that ids say nothing.
    scores = ndtri((np.arange(n_nodes) + 0.5) / n_nodes)
    ranks = rng.permutation(n_nodes)
    # The median is aimed a little low, because rewiring repeated edges raises it.
    degree_knots = {ndtri(LEAF_SHARE): 1.5, 0: MEDIAN_DEGREE - 0.8, 1.5: None, ndtri(1 - HUB_SHARE): HUB_DEGREE}
    degrees = _quantile_curve(scores, degree_knots, MAX_DEGREE, scale, total=2 * n_edges)[ranks]
    sorted_views = _quantile_curve(scores, {-3: 30, 0: MEDIAN_VIEWS, 2.3: None}, MAX_VIEWS, scale, MEAN_VIEWS * n_nodes)
    language_codes = _deal_languages(n_nodes)[ranks]

    sources, targets = _wire(degrees, language_codes, rng)
    graph = Graph.from_indices(sources, targets, NodeIds.row_numbers(n_nodes), directed=False, device=device)
    languages = np.array([*LARGE_LANGUAGES, *SMALL_LANGUAGES])[language_codes]
    X, appeal = _draw_covariates(scores[ranks], languages == "EN", rng)
    views = np.empty(n_nodes)
    views[np.argsort(appeal)] = sorted_views
    name = "synthetic Twitch" if scale == 1 else f"synthetic Twitch at scale {scale:g}"
    return Dataset(name, True, graph, X, views, GAMERS_FEATURES, "views", languages=languages)


def _quantile_curve(scores: Array, knots: dict[float, float | None], largest: int, scale: float, total: int) -> Array:
    """Ascending whole numbers whose logarithm is piecewise linear in the normal score.

    The knot that is None takes the value that gives `total`.
    """
    top = round(largest * min(scale, 1))
    knots = {score: value for score, value in knots.items() if score < scores[-1]} | {scores[-1]: largest}

    def curve(free: float) -> Array:
        values = np.exp(np.interp(scores, list(knots), np.log([value or free for value in knots.values()])))
        values[scores < min(knots)] = 1
        # In a smaller graph the curve bends over to end at `top`.
        bent: Array = 1 / (1 / values + 1 / top - 1 / largest)
        return bent

    return np.sort(_whole_numbers(curve, total, 1, largest))


def _whole_numbers(curve: Callable[[float], Array], total: int, low: float, high: float) -> Array:
    """The rounded values of `curve`, at the parameter between `low` and `high` where they sum to `total`."""
    from scipy.optimize import brentq

    values = curve(brentq(lambda parameter: np.rint(curve(parameter)).sum() - total, low, high, rtol=1e-7))
    rounded: Array = np.rint(values).astype(np.int64)
    # Equal values round together, so a few that are nearest to a half go the other way.
    if missing := total - int(rounded.sum()):
        step = np.sign(missing)
        rounded[np.argsort(step * (rounded - values), kind="stable")[: abs(missing)]] += step
    return rounded


def _deal_languages(n_nodes: int) -> Array:
    """A language for each degree rank, spread evenly by the golden ratio. The largest hub speaks English."""
    falling = 0.85 ** np.arange(len(SMALL_LANGUAGES))
    shares = [*LARGE_LANGUAGES.values(), *falling / falling.sum() * (1 - sum(LARGE_LANGUAGES.values()))]
    positions = np.arange(n_nodes)[::-1] * (5**0.5 - 1) / 2 % 1
    return np.searchsorted(np.cumsum(shares)[:-1], positions)


def _draw_covariates(popularity: Array, english: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The feature matrix, and the score that orders the views. `popularity` is the normal score of the degree."""
    age_noise, affiliate_noise, mature_noise, views_noise = rng.standard_normal((4, len(popularity)))
    age = 0.2 * popularity + age_noise
    life_time = np.logaddexp(0, 2 + age)  # positive, and close to normal above zero
    life_time = np.ceil(life_time * MEAN_LIFE_TIME / life_time.mean() - 0.5).clip(min=1)
    affiliate = _largest(0.6 * popularity + affiliate_noise, AFFILIATE_SHARE)
    mature = _largest(0.2 * popularity + mature_noise, MATURE_SHARE)
    appeal = popularity + 0.2 * age + 0.15 * affiliate + 0.05 * mature - 0.1 * english + 0.55 * views_noise
    return np.column_stack([english, mature, affiliate, life_time]), appeal


def _largest(values: Array, share: float) -> Array:
    chosen: Array = values > np.quantile(values, 1 - share)
    return chosen


def _wire(degrees: Array, languages: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Exactly half of `degrees.sum()` distinct edges. Each node gets exactly its number of followers."""
    n_nodes, n_edges = len(degrees), int(degrees.sum()) // 2
    nodes = np.arange(n_nodes, dtype=np.int32)
    # The largest hub follows nobody, which makes its degree exact.
    most_follows = np.where(nodes == degrees.argmax(), 0, degrees)
    growth = degrees**FOLLOW_EXPONENT
    follows = _whole_numbers(lambda factor: np.minimum(most_follows, factor * growth), n_edges, 1, MAX_DEGREE)
    followers = degrees - follows

    keys = _distinct_keys(*_match_stubs(follows, followers, languages, rng), n_nodes)
    # Loops and repeats left some nodes short of followers, who now come from any language.
    short = followers - np.bincount(_followed(keys, n_nodes), minlength=n_nodes)
    stubs = np.repeat(nodes, follows)
    added = keys[:0]
    while short.any():
        followed = np.repeat(nodes, short)
        fresh = _distinct_keys(stubs[rng.integers(n_edges, size=len(followed))], followed, n_nodes)
        fresh = fresh[~_holds_pair(keys, fresh) & ~_holds_pair(added, fresh)]
        short -= np.bincount(_followed(fresh, n_nodes), minlength=n_nodes)
        added = np.insert(added, np.searchsorted(added, fresh), fresh)
    lower, upper = np.divmod(np.concatenate([keys, added]) >> 1, n_nodes)
    return lower.astype(np.int32), upper.astype(np.int32)


def _match_stubs(follows: Array, followers: Array, languages: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Pair stubs at random: first within each language, then those that are left."""
    nodes = np.arange(len(follows), dtype=np.int32)
    counts = np.stack([follows, followers])
    at_home = rng.binomial(counts, OWN_LANGUAGE_SHARE)
    matched: list[list[Array]] = [[], []]
    left = [[np.repeat(nodes, abroad)] for abroad in counts - at_home]
    for language in np.unique(languages):
        speakers = nodes[languages == language]
        n_pairs = at_home[:, speakers].sum(axis=1).min()
        for side in (0, 1):
            stubs = np.repeat(speakers, at_home[side, speakers])
            rng.shuffle(stubs)
            matched[side].append(stubs[:n_pairs])
            left[side].append(stubs[n_pairs:])
    return np.concatenate([*matched[0], *left[0]]), np.concatenate(
        [*matched[1], rng.permutation(np.concatenate(left[1]))]
    )


def _distinct_keys(following: Array, followed: Array, n_nodes: int) -> Array:
    """One sorted key per pair, without loops: 2 · (lower · n + upper), plus 1 if the upper node is the followed."""
    keys: Array = np.minimum(following, followed).astype(np.int64)
    keys *= n_nodes
    keys += np.maximum(following, followed)
    keys *= 2
    keys += followed > following
    keys = keys[following != followed]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (keys[1:] ^ keys[:-1]) > 1
    distinct: Array = keys[is_first]
    return distinct


def _followed(keys: Array, n_nodes: int) -> Array:
    lower, upper = np.divmod(keys >> 1, n_nodes)
    return np.where(keys & 1, upper, lower)


def _holds_pair(held: Array, keys: Array) -> Array:
    """Whether each key's pair is among the sorted keys `held`, whichever node follows."""
    found: Array = np.searchsorted(held, keys | 1, "right") > np.searchsorted(held, keys & ~1)
    return found
