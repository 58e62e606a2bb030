"""The graph neural networks: a GraphSAGE for quantiles and a GCN for classes, in plain PyTorch.

An epoch computes only the labelled nodes and their neighbours, which gives the same fit as the whole graph would.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from gpucp.backend import Array

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

HIDDEN, EPOCHS, PATIENCE = 64, 300, 30
LEARNING_RATE, WEIGHT_DECAY = 0.01, 5e-4
# From some nodes to the function that gives their outputs, in training or not.
Network = Callable[[Array], Callable[[bool], Tensor]]


class _Product(torch.autograd.Function):
    """A fixed sparse matrix times a dense one. PyTorch would transpose it anew at every step."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, values: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ gradient


def _operator(matrix: Any) -> Callable[[Tensor], Tensor]:
    def tensor(rows: Any) -> Tensor:
        rows.sort_indices()
        return torch.sparse_csr_tensor(rows.indptr, rows.indices, rows.data, rows.shape, check_invariants=False)

    forward, backward = (tensor(sparse.csr_array(each, dtype=np.float32)) for each in (matrix, matrix.T))
    return lambda values: _Product.apply(forward, backward, values)


def graphsage(adjacency: Any, X: Array, y: Array, train: Array, stop: Array, levels: list[float], seed: int) -> Array:
    """Two layers with mean aggregation (Hamilton et al., 2017), and the pinball loss. A column for each level."""
    torch.manual_seed(seed)
    means = sparse.csr_array(sparse.diags_array(1 / np.maximum(adjacency.sum(axis=1), 1)) @ adjacency)
    inputs = torch.tensor(np.hstack([X, means @ X]), dtype=torch.float32)
    layers = [nn.Linear(inputs.shape[1], HIDDEN), nn.Linear(2 * HIDDEN, HIDDEN), nn.Linear(HIDDEN, len(levels))]
    first, second, last = layers
    centre, spread = y[train].mean(), y[train].std() or 1
    targets, wanted = torch.tensor((y - centre) / spread, dtype=torch.float32), torch.tensor(levels)

    def network(nodes: Array) -> Callable[[bool], Tensor]:
        near = np.concatenate([nodes, np.setdiff1d(means[nodes].indices, nodes)])
        mean, rows = _operator(means[nodes][:, near]), inputs[near]

        def forward(training: bool) -> Tensor:
            hidden = first(rows).relu_()
            return last(second(torch.cat([hidden[: len(nodes)], mean(hidden)], dim=1)).relu_())

        return forward

    def loss(outputs: Tensor, nodes: Array) -> Tensor:
        errors = targets[nodes, None] - outputs
        return torch.maximum(wanted * errors, (wanted - 1) * errors).mean()

    _train(nn.ModuleList(layers), network, loss, train, stop, has_dropout=False)
    return centre + spread * _outputs(network, len(y)).numpy()


def gcn(adjacency: Any, X: Any, y: Array, train: Array, stop: Array, n_classes: int, seed: int) -> Array:
    """Two layers with dropout (Kipf and Welling, 2017). A column of probabilities for each class."""
    torch.manual_seed(seed)
    looped, X = adjacency + sparse.eye_array(adjacency.shape[0]), sparse.csr_array(X)
    scale = sparse.diags_array(looped.sum(axis=1) ** -0.5)
    convolution = sparse.csr_array(scale @ looped @ scale)
    first, second = nn.Linear(X.shape[1], HIDDEN), nn.Linear(HIDDEN, n_classes)
    targets = torch.tensor(np.nan_to_num(y), dtype=torch.int64)

    def network(nodes: Array) -> Callable[[bool], Tensor]:
        near = np.unique(convolution[nodes].indices)
        far = np.unique(convolution[near].indices)
        inputs, inner, outer = map(_operator, (X[far], convolution[near][:, far], convolution[nodes][:, near]))

        def forward(training: bool) -> Tensor:
            hidden = (inner(inputs(first.weight.T.contiguous())) + first.bias).relu()
            return outer(nn.functional.dropout(hidden, 0.5, training) @ second.weight.T) + second.bias

        return forward

    def loss(outputs: Tensor, nodes: Array) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets[nodes])

    _train(nn.ModuleList([first, second]), network, loss, train, stop, has_dropout=True)
    return _outputs(network, len(y)).softmax(dim=1).numpy()


def _train(
    layers: nn.Module, network: Network, loss: Callable[[Tensor, Array], Tensor],
    train: Array, stop: Array, has_dropout: bool,
) -> None:  # fmt: skip
    """Leaves the layers as they were at the epoch that was best for the stopping nodes."""
    optimiser = torch.optim.Adam(layers.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    forward = network(train if has_dropout else np.concatenate([train, stop]))
    stopping_forward, best, best_epoch = network(stop) if has_dropout else None, np.inf, 0
    for epoch in range(EPOCHS):
        optimiser.zero_grad()
        outputs = forward(True)
        loss(outputs[: len(train)], train).backward()
        with torch.no_grad():
            stopping = float(loss(stopping_forward(False) if stopping_forward else outputs[len(train) :], stop))
        if stopping < best or epoch == 0:
            best, best_epoch, kept = stopping, epoch, deepcopy(layers.state_dict())
        optimiser.step()
        if epoch - best_epoch >= PATIENCE:
            break
    layers.load_state_dict(kept)


def _outputs(network: Network, n_nodes: int) -> Tensor:
    with torch.no_grad():
        return network(np.arange(n_nodes))(False).double()
