import numpy as np
import pytest

from gpucp.backend import to_host
from gpucp.backend.ragged import Ragged, offsets_from_sizes
from gpucp.errors import InputError
from gpucp.features.relevance import Relevance, Shortlist
from gpucp.models.ridge import fit_ridge
from tests.support.graphs import LENGTHS


def batch(device, sizes, rows):
    return Ragged(offsets_from_sizes(device.asarray(sizes, np.int64)), device.asarray(rows))


def implied_penalties(X, y, slopes):
    """A ridge's slopes solve Xᵀ(y − Xβ) = λβ on centred columns."""
    X, y = X - X.mean(axis=0), y - y.mean()
    return X.T @ (y - X @ slopes) / slopes


@pytest.mark.lanes
@pytest.mark.parametrize("n_constant", [0, 8], ids=["one squad", "two squads"])
def test_it_is_a_ridge_and_left_out_predictions_are_those_of_refits(device, n_constant):
    rng, total = np.random.default_rng(0), sum(LENGTHS)
    X = rng.normal(size=(total, 10)) * 10.0 ** np.arange(-4, 6) + np.arange(10)
    X[:, 9], X[:, 8] = 7, 2 * X[:, 0]
    X = np.pad(X, [(0, 0), (0, n_constant)])
    Y = np.column_stack([1e4 * X[:, 0] + X[:, 4] / 2, X[:, 5] / 10]) + rng.normal(size=(total, 2)) / 2
    train = batch(device, LENGTHS, X)
    ridge = fit_ridge(train, device.asarray(Y))
    coefficients, left_out = to_host(ridge.fit.coefficients), to_host(ridge.left_out)
    assert not coefficients[0].any()
    assert to_host(ridge.fit.predict(train))[0] == pytest.approx(Y[0])

    for replicate, own in list(enumerate(np.split(np.arange(total), np.cumsum(LENGTHS)[:-1])))[2:]:
        for output in range(2):
            slopes, y = coefficients[replicate, output, 1:], Y[own, output]
            used = X[own][:, slopes != 0]
            penalties = implied_penalties(used, y, slopes[slopes != 0])
            assert slopes[9] == 0
            assert (penalties > 0).all()
            for i in range(len(own)):
                others, their = np.delete(used, i, axis=0), np.delete(y, i)
                centred = others - others.mean(axis=0)
                refit = np.linalg.solve(centred.T @ centred + np.diag(penalties), centred.T @ their)
                expected = their.mean() + (used[i] - others.mean(axis=0)) @ refit
                assert left_out[own[i], output] == pytest.approx(expected, rel=1e-5, abs=1e-5)
        assert to_host(ridge.evidence)[replicate, 1].argmax() == 5


@pytest.mark.parametrize("n_useful", [0, 3, 100])
def test_it_is_near_the_ridge_that_knows_which_columns_matter(device, n_useful):
    rng, n, width, replicates = np.random.default_rng(1), 200, 100, 10
    X, variance = rng.normal(size=(replicates, n, width)), 3 / max(n_useful, 1)
    truth = rng.normal(size=(replicates, width)) * variance**0.5 * (np.arange(width) < n_useful)
    y = np.einsum("rnp,rp->rn", X, truth) + rng.normal(size=(replicates, n))
    fit = fit_ridge(batch(device, [n] * replicates, X.reshape(-1, width)), device.asarray(y.reshape(-1, 1))).fit
    error = 1 + ((to_host(fit.coefficients)[:, 0, 1:] - truth) ** 2).sum(axis=1).mean()

    useful = X[:, :, :n_useful]
    products = useful.mT @ useful + np.eye(n_useful) / variance
    best = np.linalg.solve(products, useful.mT @ y[:, :, None])[:, :, 0]
    assert error < 1.05**2 * (1 + ((best - truth[:, :n_useful]) ** 2).sum(axis=1).mean())


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="at most 1,000"):
        fit_ridge(Ragged.single(np.zeros((2, 1001))), np.zeros((2, 1)))


@pytest.mark.lanes
def test_relevance_in_pieces_is_a_robust_z_score(device):
    rng, total, width = np.random.default_rng(2), sum(LENGTHS), 260
    X, centres = rng.normal(size=(total, width)), rng.normal(size=(len(LENGTHS), width)) / 10
    targets = np.column_stack([np.sign(X[:, 258]) + 5, rng.normal(size=total)])
    X[::9, 3] = np.nan
    relevance = Relevance(batch(device, LENGTHS, targets), device.asarray(centres))
    relevance.add(batch(device, [0, 1, 31, 8, 0], X[:40])).add(batch(device, [0, 0, 0, 24, 33], X[40:]))
    scores = relevance.scores()
    assert not to_host(scores)[:2].any()
    for replicate, own in list(enumerate(np.split(np.arange(total), np.cumsum(LENGTHS)[:-1])))[2:]:
        products = (
            np.nan_to_num(X[own] - centres[replicate])[:, :, None] * (targets[own] - targets[own].mean(0))[:, None]
        )
        expected = (products.sum(axis=0) ** 2 / (products**2).sum(axis=0)).max(axis=1)
        assert to_host(scores)[replicate] == pytest.approx(expected)
    picked = to_host(Shortlist.of(scores, 3).pick(batch(device, LENGTHS, X)))
    assert not picked[0].any()
    np.testing.assert_array_equal(picked[1:, 0], X[1:, 258])
