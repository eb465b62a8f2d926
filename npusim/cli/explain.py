"""`npusim explain`."""

from pathlib import Path

import click

from npusim.chips import BLOCK_BYTES, load_chip, products
from npusim.cli.options import chip_options, json_option
from npusim.cli.output import show, show_json, tell
from npusim.errors import UsageError, unknown_name
from npusim.files import open_tensors, torch_dump
from npusim.files.entries import TYPE_OPTION
from npusim.numerics import TypedArray, parse_type
from npusim.numerics.formats import int32, uint8
from npusim.operators.quantisers.scheme import MX_TYPES
from npusim.reports.explain import explanation_report, value_report
from npusim.reports.explain_scaled import scaled_explanation_report
from npusim.reports.text import counted, printable
from npusim.studies.explain.scaled import ScaledExplanation
from npusim.studies.explain.search import explain
from npusim.studies.explain.value import explain_value


@click.command("explain")
@click.argument("files", nargs=-1, metavar="[INPUT OUTPUT]")
@click.option("--from", "src", metavar="TYPE", help="The type of a raw or text INPUT, or of --value.")
@click.option("--to", metavar="TYPE", help="The type of a raw or text OUTPUT, or the target of --value.")
@click.option("--reference", metavar="FILE", help="The output that you expected, to explain and compare as well.")
@click.option("--scale", "--scales", metavar="FILE", help="The scales that came with a quantised OUTPUT.")
@click.option("--offset", metavar="FILE", help="Its offsets, if it is asymmetric.")
@click.option("--scale-type", metavar="TYPE", help="The type of raw or text scales: float32, or e8m0 for MX.")
@click.option("--tensor", metavar="NAME", help="Which tensor to take from files that hold several.")
@click.option("--value", metavar="NUMBER", help="In place of files: one number, or its bits, such as 0x3fc00000.")
@click.option("--limit", type=click.IntRange(0), default=8, metavar="N", help="How many differing elements to show.")
@chip_options(default=None, without="every product")
@json_option
def command(
    files: tuple[str, ...],
    src: str | None,
    to: str | None,
    reference: str | None,
    scale: str | None,
    offset: str | None,
    scale_type: str | None,
    tensor: str | None,
    value: str | None,
    limit: int,
    chip: str | None,
    overrides: dict[str, str],
    as_json: bool,
) -> None:
    """Find which mode and overflow rule made a device's dump.

    It lists the roundings, aclnnCast routes and Cast instructions that turn INPUT into OUTPUT bit for bit. If there
    are none it shows the closest, and the exit status is 1. With --value and --to, it shows one number under every
    mode and product. With --scale, it names the quantiser and the scheme that made OUTPUT and its scales.
    Where torch is installed, the files may be .pt dumps.
    """
    chips = [load_chip(name, overrides) for name in ([chip] if chip else products())]
    if value is not None:
        if files or reference or not to:
            raise UsageError("--value takes --to and no files, as in `npusim explain --value 2.5 --to int8`.")
        values = explain_value(value, to, src=src or "float32", chip=chips)
        if as_json:
            show_json(values.to_dict())
        else:
            show(value_report(values))
        return
    if len(files) != 2:
        raise UsageError("Name two files, the cast's INPUT and its OUTPUT, or give one number with --value.")
    x = _read(files[0], src, "--from", tensor)
    read_output = _read_quantised if scale else _read_cast
    output, wanted = (path and read_output(path, to, tensor, x) for path in (files[1], reference))
    scales, offsets = (path and _read(path, scale_type, "--scale-type", tensor) for path in (scale, offset))
    explanation = explain(x, output, reference=wanted, chip=chips, limit=limit, scale=scales, offset=offsets)
    if as_json:
        show_json(explanation.to_dict())
    elif isinstance(explanation, ScaledExplanation):
        show(scaled_explanation_report(explanation))
    else:
        show(explanation_report(explanation))
    click.get_current_context().exit(0 if explanation.exact else 1)


def _read(path: str, dtype: str | None, option: str, name: str | None) -> TypedArray:
    token = TYPE_OPTION.set(option)
    try:
        if Path(path).suffix.lower() in torch_dump.SUFFIXES:
            tensors = torch_dump.read_torch_dump(path, dtype)
            return tensors[_chosen(path, list(tensors), name if len(tensors) > 1 else None)]
        with open_tensors(path, dtype) as file:
            return file.read(
                _chosen(path, [entry.name for entry in file.entries], name if file.is_checkpoint else None)
            )
    finally:
        TYPE_OPTION.reset(token)


def _read_cast(path: str, to: str | None, name: str | None, x: TypedArray) -> TypedArray:
    return _unpadded(path, _read(path, to, "--to", name), x)


def _read_quantised(path: str, to: str | None, name: str | None, x: TypedArray) -> TypedArray:
    """torch_npu returns four-bit elements packed in uint8 or int32."""
    to = to and MX_TYPES.get(to.lower(), to)
    names_its_type = Path(path).suffix.lower() in (".npy", ".npz", ".safetensors", *torch_dump.SUFFIXES)
    if to and names_its_type and (dtype := parse_type(to)).bits == 4:
        words = _read(path, None, "--to", name)
        if words.dtype in (uint8, int32) and words.array.size * words.dtype.bits == x.array.size * dtype.bits:
            return TypedArray.from_bytes(words.to_bytes(), dtype, x.shape)
    return _read_cast(path, to, name, x)


def _chosen(path: str, names: list[str], name: str | None) -> str:
    if name is None and len(names) != 1:
        example = f", such as --tensor {printable(names[0])}" if names else ""
        raise UsageError(f"{path} holds {counted(len(names), 'tensor')}. Pick one{example}.")
    if name is not None and name not in names:
        raise unknown_name("tensor", name, names)
    return names[0] if name is None else name


def _unpadded(path: str, dump: TypedArray, x: TypedArray) -> TypedArray:
    """A raw dump of GM often runs on to the end of its last block."""
    extra = dump.array.size - x.array.size
    if Path(path).suffix.lower() != ".bin" or extra <= 0 or dump.dtype.nbytes(extra) > BLOCK_BYTES:
        return dump
    if dump.dtype.nbytes(dump.array.size) % BLOCK_BYTES and not (extra == 1 and dump.dtype.bits == 4):
        return dump
    tell(f"Taking the last {counted(extra, 'element')} of {printable(path)} as padding.")
    return TypedArray(dump.array[:-extra], dump.dtype)
