"""`check`: one pair, every pair of a chip, or the pairs in which two chips differ."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from npusim.chips import DEFAULT_CHIP, ChipSpec, load_chip
from npusim.errors import UsageError, unknown_name
from npusim.files import parse_shape
from npusim.numerics import TYPES, DType, parse_mode, parse_type
from npusim.operators.quantisers.scheme import Scheme, names_a_scheme
from npusim.studies.support.answer import Support
from npusim.studies.support.apis import APIS, Call, scaled_support

_MOST_RANK = 64  # NumPy's


def check(
    src: object,
    to: object,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str = "aclnn",
    rank: int | None = None,
    shape: int | str | Sequence[int] | None = None,
    contiguous: bool = True,
    out_contiguous: bool = True,
    feature_level: object = None,
    scale: str | None = None,
    **scheme_options: Any,
) -> Support:
    """Whether `api` casts `src` to `to` on a chip: natively, by a chain, on the AI CPU, or not at all.

    `rank` or `shape`, and contiguity, matter to `aclnn` and `directml`; `feature_level` to `directml` alone.
    With a `scale`, or to `mxfp8` or `mxfp4`, it asks about the quantiser, and takes the options of `quantize`.
    """
    api, chip = parse_api(api), load_chip(chip)
    scheme_options = {name: value for name, value in scheme_options.items() if value is not None}
    if scale is not None or names_a_scheme(to):
        if api != "aclnn":
            raise UsageError(f"A scaled cast is a stock operator, which the api {api} does not have. Drop the api.")
        return scaled_support(chip, parse_type(src), Scheme.of(to, scale, mode, **scheme_options), _shape(rank, shape))
    if scheme_options:
        name = next(iter(scheme_options))
        raise UsageError(f"check takes {name} only with a scale, if at all. Name a scale too, or leave it out.")
    if feature_level is not None and api != "directml":
        raise UsageError(f"A feature level applies only to --api directml, not {api}. Drop it, or change the api.")
    call = Call(mode and parse_mode(mode), _shape(rank, shape), contiguous, out_contiguous, feature_level)
    return replace(APIS[api](chip, parse_type(src), parse_type(to), call), remark=chip.remark)


def matrix(chip: ChipSpec, **question: Any) -> dict[tuple[DType, DType], Support]:
    """`check` of every pair."""
    chip = load_chip(chip)
    return {(src, dst): check(src, dst, chip=chip, **question) for src in TYPES.values() for dst in TYPES.values()}


def differences(first: ChipSpec, second: ChipSpec, **question: Any) -> dict[tuple[DType, DType], list[Support]]:
    """The pairs that two chips do differently: by verdict, by modes, or by the steps of a supported cast."""

    def traits(support: Support) -> object:
        return support.outlook, support.modes, support.supported and support.chain

    ours, theirs = matrix(first, **question), matrix(second, **question)
    return {pair: [ours[pair], theirs[pair]] for pair in ours if traits(ours[pair]) != traits(theirs[pair])}


def parse_api(spec: object) -> str:
    if (name := str(spec).strip().lower()) not in APIS:
        raise unknown_name("api", spec, APIS)
    return name


def _shape(rank: int | None, shape: int | str | Sequence[int] | None) -> tuple[int, ...] | None:
    """A rank alone stands for a shape that breaks no rule on its sizes."""
    if rank is not None and not (isinstance(rank, Integral) and 0 <= rank <= _MOST_RANK):
        raise UsageError(f"The rank must be a whole number from 0 to {_MOST_RANK}, not {rank!r}.")
    sizes = None if shape is None else parse_shape(shape)
    if sizes is not None and rank not in (None, len(sizes)):
        raise UsageError(f"The shape has {len(sizes)} dimensions, but the rank is {rank}. Give only one of them.")
    if sizes is None and rank is not None:
        return (2,) * rank
    return sizes
