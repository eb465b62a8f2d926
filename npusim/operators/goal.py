"""What a planned chain aims at, and how far a chain falls short, judged on the pair's probes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from npusim.numerics import Array, DType, Saturation, convert_codes, decode, effective_mode
from npusim.operators.links import Link, apply_links
from npusim.operators.probes import differing, ordinary_count, probes, show

_EDGE_WEIGHT = 0.02  # of a boundary or special value, beside an ordinary one
_LEAST_HARM = 0.2  # of a wrong result, however near; one that is wholly wrong does 1 more


class Goal:
    """What `convert` gives for a pair, mode and saturation setting."""

    def __init__(
        self, src: DType, dst: DType, mode: str | None, saturate: bool | None, judges_nan: bool = True
    ) -> None:
        self._judges_nan = judges_nan
        self.src, self.dst, self.asked_mode = src, dst, mode
        self.mode = effective_mode(mode, src, dst)
        self.saturation = Saturation.of(saturate)
        self.saturate = self.saturation.governing(dst)

    @cached_property
    def inputs(self) -> Array:
        inputs = probes(self.src, self.dst)
        return inputs if self._judges_nan else np.where(np.isnan(decode(inputs, self.src)), 0, inputs)

    @cached_property
    def wanted(self) -> Array:
        return self.finished(self.inputs, self.src)

    def finished(self, codes: Array, dtype: DType) -> Array:
        """What an ideal last step would make of a chain's intermediate values."""
        mode = "round" if self.mode == "hybrid" and dtype is not self.src else self.mode
        return convert_codes(codes, dtype, self.dst, mode, self.saturate)

    def wrong(self, results: Array) -> Array:
        return differing(results, self.wanted, self.dst)

    def can_still_be_met(self, codes: Array) -> bool:
        """False once two probes that should end differently have become the same."""
        order = np.argsort(codes)
        codes, wanted = codes[order], self.wanted[order]
        return not ((codes[1:] == codes[:-1]) & (wanted[1:] != wanted[:-1])).any()

    def harm(self, results: Array) -> float:
        """Mostly how often, and how badly, ordinary values go wrong."""
        wrong = np.flatnonzero(self.wrong(results))
        got, wanted = (decode(codes[wrong], self.dst).real.astype(np.float64) for codes in (results, self.wanted))
        with np.errstate(all="ignore"):
            wraps = self.dst.is_integer and not self.saturate  # so a near miss is only luck
            relative = 1 if wraps else np.fmin(1, np.abs(got - wanted) / np.abs(wanted))
        weights = np.where(wrong < results.size - ordinary_count(self.src), _EDGE_WEIGHT, 1)
        return float((weights * (_LEAST_HARM + relative)).sum())

    def follows_mode(self, results: Array) -> bool:
        """Whether the results mostly follow the mode asked for, where the usual one would give something else."""
        usual = convert_codes(self.inputs, self.src, self.dst, effective_mode(None, self.src, self.dst), self.saturate)
        matters = self.wrong(usual) & np.isfinite(decode(usual, self.dst))
        follows, ignores = (np.count_nonzero(matters & (results == codes)) for codes in (self.wanted, usual))
        return bool(ignores <= follows / 3)

    def changed_value(self, chain: Sequence[Link]) -> str:
        """Names an input that the chain gets wrong, if there is one."""
        results = apply_links(chain, self.inputs)
        wrong = np.flatnonzero(self.wrong(results))
        if not wrong.size:
            return ""
        # An extreme value would understate a chain that also changes everyday ones.
        sizes = np.abs(decode(self.inputs[wrong], self.src).real.astype(np.float64))
        index = int(wrong[np.argmax((sizes > 1e-4) & (sizes < 1e12))])
        value, got, wanted = (
            show(codes, index, dtype)
            for codes, dtype in ((self.inputs, self.src), (results, self.dst), (self.wanted, self.dst))
        )
        return f"it changes {self.src} {value} to {self.dst} {got}, where convert gives {wanted}"
