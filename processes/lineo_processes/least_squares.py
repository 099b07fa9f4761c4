"""Levenberg and Marquardt's method, for many small problems at once."""

from collections.abc import Callable

import numpy as np

Model = Callable[[np.ndarray], np.ndarray]  # from a column of parameters to a column of values, for each

_ROUNDS = 200
_STEP = 1e-5  # relative, for central differences
_SETTLED = 1e-13  # the share of its squared error that a round must still gain


def fit(model: Model, observed: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """For each column the parameters with the least squared error, or NaN if it has too few values."""
    known = np.isfinite(observed)
    enough = known.sum(axis=0) >= len(guess)
    best = np.where(enough, guess[:, None], np.nan)
    damping = np.full(len(enough), 1e-6)
    active = np.flatnonzero(enough)
    for _ in range(_ROUNDS):
        if not len(active):
            break
        now, wanted, counts = best[:, active], observed[:, active], known[:, active]
        values = model(now)
        errors = np.where(counts, wanted - values, 0)
        slopes = np.where(counts, _slopes(model, now, values), 0)
        trial = now + _step(slopes, errors, damping[active])
        cost, new_cost = _squares(errors), _squares(np.where(counts, wanted - model(trial), 0))
        better = new_cost < cost
        best[:, active] = np.where(better, trial, np.where(np.isfinite(cost), now, np.nan))
        damping[active] *= np.where(better, 0.01, 10)
        settled = (np.abs(cost - new_cost) <= _SETTLED * cost) | (damping[active] > 1e12) | ~np.isfinite(cost)
        active = active[~settled]
    return best


def _squares(errors: np.ndarray) -> np.ndarray:
    """Summed row by row, so that a column's result does not depend on how many others there are."""
    return np.cumsum(errors**2, axis=0)[-1]


def _slopes(model: Model, parameters: np.ndarray, values: np.ndarray) -> np.ndarray:
    def slope(which: int, step: np.ndarray) -> np.ndarray:
        shift = np.zeros_like(parameters)
        shift[which] = step
        return (model(parameters + shift) - model(parameters - shift)) / (2 * step)

    slopes = []
    for which, value in enumerate(parameters):
        step = _STEP * np.where(value == 0, 1, np.abs(value))
        found = slope(which, step)
        # Next to zero, a step in proportion is lost in rounding.
        lost = (np.abs(found).max(axis=0) * step < 1e-10 * np.abs(values).max(axis=0)) & (step < _STEP)
        slopes.append(slope(which, np.where(lost, _STEP, step)) if lost.any() else found)
    return np.nan_to_num(np.stack(slopes), posinf=0, neginf=0)


def _step(slopes: np.ndarray, errors: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """In units that give each parameter's slopes the length 1, since dates in seconds are huge."""
    matrices = np.ascontiguousarray(slopes.transpose(2, 0, 1))
    lengths = np.sqrt((matrices**2).sum(axis=2, keepdims=True))
    lengths[lengths == 0] = 1
    matrices = matrices / lengths
    normal = matrices @ matrices.transpose(0, 2, 1) + (damping + 1e-15)[:, None, None] * np.eye(len(slopes))
    pull = matrices @ np.nan_to_num(np.ascontiguousarray(errors.T), posinf=0, neginf=0)[..., None]
    return (np.linalg.solve(normal, pull) / lengths)[..., 0].T
