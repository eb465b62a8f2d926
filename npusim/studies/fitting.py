"""Fits a few positive parameters to measurements that hold outliers, in few simulations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from npusim.errors import UsageError
from npusim.numerics import Array

Values = dict[str, float]
Errors = Callable[[Values], Sequence[float]]  # the logarithms of predicted over measured

LAUNCH_NOISE = 0.08  # how far profiled launches of one case scatter
_STEP = 0.04  # for slopes: well above the 1% by which the fast paths may move a time
_PULL = 0.25  # towards the starting values, in units of the noise; it only matters where the measurements say nothing
_WIDEST_DOUBT = 0.5  # a parameter that is known no better than this, in its logarithm, is left alone
_MOST_STEPS = 12
_NEAR_LIMIT, _NEAR_LISTED_LIMIT = 0.5, 0.02  # in the logarithm; the solver only approaches a bound

# Parameters that act as a threshold have no slope far from it, so they are first tried at these values.
_THRESHOLDS = {"warm_limit": tuple(0.01 * 2**power for power in range(10))}
_LIMITS = {
    "launch_exponent": (0.5, 1.5),
    "launch_stagger": (0.02, 0.95),
    "write_through": (0.002, 1),
    "auto_dirty_share": (0.002, 1),
    "memory_efficiency": (0.02, 1),
    "l2_efficiency": (0.02, 1),
}


class Fit(NamedTuple):
    values: Values  # of the parameters that the measurements determine
    undetermined: list[str]
    at_limit: list[str]  # of `values`: those that the measurements would push further than is plausible


def fit(start: Mapping[str, float], errors: Errors, noise: float = LAUNCH_NOISE) -> Fit:
    """Errors far beyond `noise` count for little.

    Where the measurements cannot tell two parameters apart, the one that comes first in `start` is fitted.
    """
    try:
        from scipy.optimize import least_squares
    except ImportError:
        raise UsageError("Fitting needs SciPy. Install it in the npusim folder: pip install '.[fit]'") from None

    names = [name for name, value in start.items() if value > 0]

    @cache
    def errors_at(logs: tuple[float, ...]) -> Array:
        return np.array(errors(dict(start) | dict(zip(names, np.exp(logs).tolist(), strict=True)))) / noise

    def slopes(logs: Array, columns: Sequence[int]) -> Array:
        steps = np.diag(np.where(logs + _STEP > upper, -_STEP, _STEP))  # a share cannot go past 1
        here = errors_at(tuple(logs))
        return np.column_stack([(errors_at(tuple(logs + steps[i])) - here) / steps[i, i] for i in columns])

    origin = np.log([start[name] for name in names])
    lower, upper = np.array([np.log(_LIMITS.get(name, (start[name] / 30, start[name] * 30))) for name in names]).T
    origin = np.clip(origin, lower + 1e-6, upper - 1e-6)
    scanned = []
    for index, name in enumerate(names):
        trials = [np.r_[origin[:index], np.log(value), origin[index + 1 :]] for value in _THRESHOLDS.get(name, ())]
        best = min([origin, *trials], key=lambda logs: _cost(errors_at(tuple(logs))))
        if _cost(errors_at(tuple(best))) < _cost(errors_at(tuple(origin))) - 1:
            origin, lower[index], upper[index] = best, best[index] - 1, best[index] + 1
            scanned.append(index)
    free = sorted({*scanned, *_determined(slopes(origin, range(len(names))))})

    def placed(shifts: Array) -> Array:
        return origin + np.eye(len(names))[:, free] @ shifts

    values, at_limit = {}, []
    if free:
        solution = least_squares(
            lambda shifts: np.r_[errors_at(tuple(placed(shifts))), _PULL * shifts],
            np.zeros(len(free)),
            lambda shifts: np.vstack([slopes(placed(shifts), free), _PULL * np.eye(len(free))]),
            bounds=((lower - origin)[free], (upper - origin)[free]),
            loss="cauchy",
            ftol=0.002,
            max_nfev=_MOST_STEPS,
        )
        logs = placed(solution.x)
        values = {names[index]: float(f"{np.exp(logs[index]):.3g}") for index in free}
        room = np.minimum(logs - lower, upper - logs)
        near = [_NEAR_LISTED_LIMIT if name in _LIMITS else _NEAR_LIMIT for name in names]
        at_limit = [names[index] for index in free if index not in scanned and room[index] < near[index]]
    return Fit(values, [name for name in start if name not in values], at_limit)


def _cost(errors: Array) -> float:
    return float(np.log1p(errors**2).sum())


def _determined(slopes: Array) -> list[int]:
    """The columns with an effect, above the noise, that the columns chosen before them cannot imitate."""
    chosen: list[int] = []
    for column, effect in enumerate(slopes.T):
        imitation = slopes[:, chosen] @ np.linalg.lstsq(slopes[:, chosen], effect)[0] if chosen else 0.0
        if np.linalg.norm(effect - imitation) * _WIDEST_DOUBT > 1:
            chosen.append(column)
    return chosen
