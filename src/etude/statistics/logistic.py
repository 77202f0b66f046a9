"""Logistic regression with a Gaussian prior on each weight, fitted by L-BFGS."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

MAX_ITERATIONS = 40
HISTORY = 8
TOLERANCE = 1e-3
SUFFICIENT_DECREASE = 1e-4


def fit(
    scores: Callable[[Array], Array],
    totals: Callable[[Array], Array],
    labels: Array,
    counts: Array,
    spread: Array,
) -> Array:
    """Return the likeliest weights, given the prior standard deviation of each in `spread`.

    Each row stands for its count of cases.
    `scores(weights)` multiplies the design matrix by weights, and `totals(rows)` its transpose by
    a number for each row. They are functions so that rows can share their features.
    """

    def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
        score = scores(scaled * spread)
        loss = counts @ (np.logaddexp(0, score) - labels * score) + scaled @ scaled / 2
        errors = counts * (0.5 + np.tanh(score / 2) / 2 - labels)
        return float(loss), totals(errors) * spread + scaled

    return _minimise(loss_and_gradient, len(spread)) * spread


def _minimise(function: Callable[[Array], tuple[float, Array]], size: int) -> Array:
    """Return the point at which the function is least, by L-BFGS with a backtracking search."""
    point = np.zeros(size)
    loss, gradient = function(point)
    history: list[tuple[Array, Array, float]] = []
    for _ in range(MAX_ITERATIONS):
        direction = _direction(gradient, history)
        slope, length = float(gradient @ direction), 1.0
        while True:
            new_loss, new_gradient = function(point + length * direction)
            if new_loss <= loss + SUFFICIENT_DECREASE * length * slope or length < 1e-9:
                break
            length /= 4
        move, change = length * direction, new_gradient - gradient
        point, gain, loss, gradient = point + move, loss - new_loss, new_loss, new_gradient
        curvature = float(move @ change)
        if gain < TOLERANCE * (1 + loss) / 10 or curvature <= 0:
            break
        history = [*history[1 - HISTORY :], (move, change, curvature)]
    return point


def _direction(gradient: Array, history: list[tuple[Array, Array, float]]) -> Array:
    """Return the quasi-Newton step, by the two-loop recursion."""
    if not history:
        return -gradient / max(float(np.linalg.norm(gradient)), 1)
    direction, shares = -gradient, []
    for move, change, curvature in reversed(history):
        shares.append(float(move @ direction) / curvature)
        direction = direction - shares[-1] * change
    _, change, curvature = history[-1]
    direction = direction * (curvature / float(change @ change))
    for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction = direction + (share - float(change @ direction) / curvature) * move
    return direction
