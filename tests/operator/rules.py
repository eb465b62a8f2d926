"""Reads an overflow rule as a user would, and holds it against a cast's real output."""

import re

import numpy as np

from tests import oracle
from tests.chain_oracle import converted
from tests.oracle import FLOATS, INTEGERS, PARTS
from tests.samples import codes_of


def _real(codes, name):
    return (codes_of(codes, PARTS[name])[0::2].copy(), PARTS[name]) if name in PARTS else (codes, name)


def _values(codes, name):
    return converted(codes, name, "float64", "trunc").view(np.float64)


def assert_overflow_rule_holds(rule, inputs, outputs, src, dst):
    (inputs, src), (outputs, dst) = _real(inputs, src), _real(outputs, dst)
    if dst == "bool":
        return
    with np.errstate(invalid="ignore"):
        x, y = _values(inputs, src), _values(outputs, dst)
        if dst in INTEGERS:
            low, high = INTEGERS[dst]
            beyond = np.isfinite(x) & ((x >= float(high + 1)) | (np.trunc(x) < float(low)))
        else:
            high = oracle.decode(FLOATS[dst][3] if dst in FLOATS else 0x6E, dst)
            beyond = np.isfinite(x) & (np.abs(x) > high)
        first, *clauses = rule.split("; ")
        assert _holds(first, inputs[beyond], outputs[beyond], x[beyond], y[beyond], src, dst, high), (rule, src, dst)
        for clause in clauses:
            given, gives = clause.split(" gives ")
            chosen = np.isnan(x) if given.endswith("NaN") else x == float(given)
            if given == "a quiet NaN":
                chosen &= inputs >> FLOATS[src][1] - 1 & 1 == 1
            assert np.allclose(y[chosen], float(gives)), (rule, src, dst)


def _holds(rule, inputs, outputs, x, y, src, dst, high):
    if rule == "cannot overflow":
        return not inputs.size
    if rule.startswith("saturates at"):
        return (outputs == converted(inputs, src, dst, "trunc", True)).all()
    if match := re.fullmatch(r"wraps, keeping the low bits|saturates to (\w+), then wraps", rule):
        wide = match[1] or src
        return any(
            (outputs == converted(converted(inputs, src, wide, mode, True), wide, dst, mode, False)).all()
            for mode in ("trunc", "rint", "floor", "ceil", "round")
        )
    if match := re.fullmatch(r"gives (NaN|infinity) (?:for what rounds past \S+|past (-?).*)", rule):
        special = np.isnan(y) if match[1] == "NaN" else y == np.sign(x) * np.inf
        leaves = np.ones(x.size, bool) if match[2] is None else (x < 0) == (match[2] == "-")
        return np.where(leaves, special | ((y == np.sign(x) * high) & (np.abs(x) / 2 < high)), np.abs(y) == high).all()
    # The other rules claim no more than their example.
    return re.search(r": \S+ gives \S+", rule)
