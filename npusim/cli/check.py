"""`npusim check`."""

from typing import Any

import click

from npusim.chips import Chip, load_chip, products
from npusim.cli.options import json_option, pairs_option, round_option, scale_options
from npusim.cli.output import show, show_json, tell
from npusim.errors import UsageError
from npusim.numerics import DType, parse_type
from npusim.operators.quantisers.scheme import Scheme, names_a_scheme
from npusim.reports.support import answer_report, chips_report, differences_report, matrices_report
from npusim.reports.text import printable
from npusim.studies.support import APIS, check, differences, matrix, parse_api

_TAKE_TENSORS = "aclnn", "directml"
_PLAIN_TENSOR = {"rank": None, "shape": None, "contiguous": True, "out_contiguous": True}


@click.command("check")
@click.argument("src", required=False)
@click.argument("dst", required=False)
@click.option(
    "--chip",
    "names",
    multiple=True,
    metavar="CHIP",
    help="A product, a SoC or a chip file. Give two to see what differs.  [default: every product]",
)
@pairs_option("--set", "overrides", metavar="KEY=VALUE", help="Override a chip parameter.")
@click.option("--api", metavar="API", help=f"One of {', '.join(APIS)}.  [default: aclnn]")
@round_option
@scale_options
@click.option("--rank", type=int, metavar="N", help="The number of dimensions, for aclnn and directml.")
@click.option("--shape", metavar="SHAPE", help="The whole shape, such as 4x7, in place of --rank.")
@click.option("--contiguous/--non-contiguous", default=True, help="The input's layout.  [default: contiguous]")
@click.option("--out-contiguous/--out-non-contiguous", default=True, help="The output's layout.")
@click.option("--feature-level", metavar="LEVEL", help="Such as 3_0. Selects directml.  [default: the latest]")
@json_option
def command(
    src: str | None,
    dst: str | None,
    names: tuple[str, ...],
    overrides: dict[str, str],
    api: str | None,
    as_json: bool,
    **question: Any,
) -> None:
    """Say whether a cast is supported, and how.

    The answer is native, chain, AI CPU or unsupported. Without SRC and DST, it shows every pair. The exit status
    is 1 if a chip that you name lacks the pair, or, without --chip, if every product does. --round implies
    --api vector, as it does for cast. With --scale, or to mxfp8 or mxfp4, it asks about the quantiser.
    """
    is_scaled = question["scale"] is not None or names_a_scheme(dst)
    if is_scaled and dst is None:
        raise UsageError("--scale needs both types, as in `npusim check bfloat16 int8 --scale row`.")
    implied = "directml" if question["feature_level"] else "vector" if question["mode"] and not is_scaled else "aclnn"
    question["api"] = parse_api(api or implied)
    if question["api"] not in _TAKE_TENSORS and any(question[key] != plain for key, plain in _PLAIN_TENSOR.items()):
        tell(f"Rank, shape and contiguity matter only to {' and '.join(_TAKE_TENSORS)}, so they are ignored.")
        question |= _PLAIN_TENSOR
    chips = _by_name(names or products(), overrides)
    if src is None:
        (_show_differences if len(chips) == 2 else _show_matrices)(chips, question, as_json)
        return
    if dst is None:
        raise UsageError("Name both types, as in `npusim check float32 int8`, or neither to see every pair.")
    to: DType | Scheme
    if is_scaled:
        options = {name: question.pop(name) for name in ("scale", "mode", "symmetric", "algorithm")}
        to = Scheme.of(dst, **{name: value for name, value in options.items() if value is not None})
    else:
        to = parse_type(dst)
    supported = _show_pair(parse_type(src), to, chips, question, as_json)
    if not (all if names else any)(supported):
        click.get_current_context().exit(1)


def _by_name(names: tuple[str, ...], overrides: dict[str, str]) -> dict[str, Chip]:
    chips = {name: load_chip(name, overrides) for name in names}
    own_names = {chip.name: chip for chip in chips.values()}
    return own_names if len(own_names) == len(chips) else chips


def _title(question: dict[str, Any]) -> str:
    details = {"mode": "mode", "rank": "rank", "shape": "shape", "feature_level": "feature level"}
    given = [f"{label} {question[key]}" for key, label in details.items() if question.get(key) is not None]
    if not question["contiguous"]:
        given.append("non-contiguous input")
    if not question["out_contiguous"]:
        given.append("non-contiguous output")
    return question["api"] + (f" ({', '.join(given)})" if given else "")


def _show_pair(
    src: DType, dst: DType | Scheme, chips: dict[str, Chip], question: dict[str, Any], as_json: bool
) -> list[bool]:
    answers = {name: check(src, dst, chip=chip, **question) for name, chip in chips.items()}
    supported = [support.supported for support in answers.values()]
    title, asked = f"{src} to {dst} by {_title(question)}", {"api": question["api"], "src": src.name, "dst": str(dst)}
    (name, support), *others = answers.items()
    if as_json and others:
        able = [name for name, each in answers.items() if each]
        show_json(asked | {"supported_on": able, "chips": {name: each.to_dict() for name, each in answers.items()}})
    elif as_json:
        show_json(asked | {"chip": name} | support.to_dict())
    else:
        show(chips_report(title, answers) if others else answer_report(f"{title} on {name}", support))
    return supported


def _show_matrices(chips: dict[str, Chip], question: dict[str, Any], as_json: bool) -> None:
    matrices = {name: matrix(chip, **question) for name, chip in chips.items()}
    if not as_json:
        return show(matrices_report(_title(question), matrices))
    rows = [
        {"chip": name, "src": src.name, "dst": dst.name}
        | {"supported": each.supported, "verdict": each.outlook, "engine": each.engine, "modes": each.modes}
        for name, answers in matrices.items()
        for (src, dst), each in answers.items()
    ]
    remarks = {name: chip.remark for name, chip in chips.items() if chip.remark}
    show_json({"api": question["api"], "remarks": remarks, "rows": rows})


def _show_differences(chips: dict[str, Chip], question: dict[str, Any], as_json: bool) -> None:
    found = differences(*chips.values(), **question)
    remarks = {name: chip.remark for name, chip in chips.items() if chip.remark}
    if not as_json:
        notes = (printable(f"{name}: {remark}") for name, remark in remarks.items())
        return show(differences_report(_title(question), list(chips), found), *notes)
    rows = [
        {
            "src": src.name,
            "dst": dst.name,
            "chips": {name: each.to_dict() for name, each in zip(chips, both, strict=True)},
        }
        for (src, dst), both in found.items()
    ]
    show_json({"api": question["api"], "remarks": remarks, "differences": rows})
