"""A profile: its casts and quantisers, and every kernel that ran around them."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from npusim.errors import FileError, UsageError
from npusim.files.disk import PathLike
from npusim.files.profile_database import database_rows, is_database
from npusim.files.profile_tables import TIMES, Cells, Row, Table, positive_number, time_in
from npusim.numerics import DType, parse_type

OPERATORS = (
    "Cast",
    *("DynamicQuant", "DynamicQuantV2", "DynamicBlockQuant", "DynamicMxQuant"),
    *("Quantize", "AscendQuant", "AscendQuantV2", "AscendAntiQuant", "AscendAntiQuantV2"),
)
_OPERATORS = {name.lower(): name for name in OPERATORS}
# Such as aclnnTopk_CastAiCore_Cast, Default/network/Cast-op12, trans_Cast_3, or a kernel binary's name with its hash.
_NAMED = re.compile(rf"(?:^|^aclnn|[_/.])({'|'.join(OPERATORS)})(?:[-_]?(?:op)?\d+|_[0-9a-f]{{16}}\w*)?$", re.I)
_FILES = ("*kernel_details*.csv", "op_summary*.csv", "ascend_*profiler*.db", "msprof*.db")  # by preference
_FOLDER_DEPTH = 4
_MISSING = ("n/a", "#n/a", "na", "nan", "null", "none", "-")
_NO_SHAPES = "no shapes or types were recorded; profile again with record_shapes=True, or at level 1"

Engine = Literal["aicore", "aicpu", "other", "unknown"]


class ProfiledLaunch(NamedTuple):
    """A cast or a quantiser."""

    line: int
    name: str
    src: DType
    dst: DType
    shape: tuple[int, ...]
    cores: int | None
    on_aicpu: bool | None  # None if the profile does not name the engine
    duration_us: float | None  # None throughout a list of casts that were never run
    vector_us: float | None
    clock_mhz: float | None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class TensorSize(NamedTuple):
    """All that a profile tells one tensor from another by."""

    dtype: DType
    elements: int


class Kernel(NamedTuple):
    """A launch of any operator. Tensors that the profile does not describe are left out."""

    line: int
    operator: str
    engine: Engine
    cores: int | None
    device: str
    start_us: float | None
    inputs: tuple[TensorSize, ...]
    outputs: tuple[TensorSize, ...]


@dataclass(frozen=True)
class Profile:
    path: Path
    launches: list[ProfiledLaunch] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # rows of casts and quantisers that cannot be used
    kernels: dict[int, Kernel] = field(default_factory=dict)  # by line, in the order that they ran


class _UnusableRow(Exception):
    """Its message is the reason."""


def read_profile(path: PathLike) -> Profile:
    """From the profiler's folder, one of its CSV tables of launches, or its SQLite database."""
    profile = Profile(_profile_in(Path(path)) if Path(path).is_dir() else Path(path))
    table = None if is_database(profile.path) else Table(profile.path)
    kernels, wanted = [], []
    for line, cells in table.rows(profile.skipped) if table else database_rows(profile.path):
        kernels.append(kernel := _kernel(line, cells))
        if kernel.operator in OPERATORS:
            wanted.append((line, cells))
    if table:
        table.refuse_ambiguous_commas(wanted)
    if all(kernel.start_us for kernel in kernels):  # a spreadsheet may have sorted the rows by duration
        kernels.sort(key=lambda kernel: kernel.start_us or 0.0)
    profile.kernels.update((kernel.line, kernel) for kernel in kernels)
    _add_launches(profile, wanted)
    return profile


def _profile_in(folder: Path) -> Path:
    for pattern in _FILES:
        found = sorted(path for depth in range(_FOLDER_DEPTH) for path in folder.glob("*/" * depth + pattern))
        if len(found) == 1:
            return found[0]
        if found:
            raise FileError(f"{folder} holds {len(found):,} profiles, such as {found[0]} and {found[1]}. Name one.")
    raise FileError(
        f"{folder} holds no kernel_details.csv, op_summary_*.csv or profiler database. "
        "If the capture is still raw, export it first, with torch_npu.profiler.profiler.analyse or msprof --export=on."
    )


def _add_launches(profile: Profile, rows: list[Row]) -> None:
    is_measured = not all(_is_missing(cells.get("duration", "")) for _, cells in rows)
    for line, cells in rows:
        try:
            profile.launches.append(_launch(profile.kernels[line], cells, is_measured))
        except _UnusableRow as reason:
            profile.skipped[str(reason)] += 1


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in _MISSING


def _kernel(line: int, cells: Cells) -> Kernel:
    name, shapes = cells.get("name", ""), cells.get("shape", "N/A")
    operator = _operator(cells.get("kind", ""), name) if "kind" in cells or "name" in cells else "Cast"
    inputs = _tensors(shapes, cells.get("src", ""))
    outputs = _tensors(cells.get("output_shape", shapes.partition(";")[0]), cells.get("dst", ""))
    engine = _engine(cells.get("engine", ""), name)
    cores, start = positive_number(cells.get("cores", "")), time_in(cells.get("start", ""))
    blocks = math.ceil(cores) if cores else None
    return Kernel(line, operator, engine, blocks, cells.get("device", ""), start, inputs, outputs)


def _operator(kind: str, name: str) -> str:
    """At the profiler's level 0, only the name tells."""
    if _is_missing(kind):
        named = _NAMED.search(name[-200:])
        kind = named[1] if named else name
    return _OPERATORS.get(kind.lower(), kind)


def _engine(cell: str, name: str) -> Engine:
    if _is_missing(cell):
        return "aicpu" if "aicpu_" in name.lower() else "unknown"
    engine = cell.lower()
    if "cpu" in engine:
        return "aicpu"
    return "aicore" if "core" in engine or "aiv" in engine or "aic" in engine else "other"


@lru_cache(maxsize=2**14)
def _tensors(shapes: str, types: str) -> tuple[TensorSize, ...]:
    tensors = []
    for shape, dtype in zip(shapes.split(";"), types.split(";"), strict=False):
        try:
            tensors.append(TensorSize(_type(dtype), math.prod(_shape(shape))))
        except _UnusableRow:
            continue
    return tuple(tensors)


def _launch(kernel: Kernel, cells: Cells, is_measured: bool) -> ProfiledLaunch:
    duration, vector_time, core_time = (time_in(cells.get(field, "")) for field in TIMES)
    cores, core_cycles = kernel.cores, positive_number(cells.get("core_cycles", ""))
    if duration is None and is_measured:
        raise _UnusableRow("its duration is missing, or is not a positive number")
    # Any further input is a scale or names the target type, and any further output is a scale.
    src, dst, shape = (cells.get(field, "N/A").partition(";")[0] for field in ("src", "dst", "shape"))
    on_aicpu = {"aicpu": True, "aicore": False}.get(kernel.engine)
    clock = core_cycles / core_time / cores if core_cycles and core_time and cores and not on_aicpu else None
    tensors = _type(src), _type(dst), _shape(shape)
    return ProfiledLaunch(kernel.line, cells.get("name", ""), *tensors, cores, on_aicpu, duration, vector_time, clock)


def _type(cell: str) -> DType:
    name = cell.strip()
    if _is_missing(name):
        raise _UnusableRow(_NO_SHAPES)
    if dtype := _known_type(name):
        return dtype
    raise _UnusableRow(f"its type {name[:40]!r} is unknown")


@lru_cache(maxsize=256)
def _known_type(name: str) -> DType | None:
    try:
        return parse_type(name.rstrip("_"))  # some releases write FLOAT32_
    except UsageError:
        return None


@lru_cache(maxsize=4096)
def _shape(cell: str) -> tuple[int, ...]:
    if cell.lower() in _MISSING:
        raise _UnusableRow(_NO_SHAPES)
    axes = cell.strip("\"'[]() ")
    if not re.fullmatch(r"(?:[0-9]{1,18}(?:\s*[,x]\s*[0-9]{1,18}){0,63})?", axes):
        raise _UnusableRow("its shape is not a list of sizes")
    return tuple(map(int, re.split("[,x]", axes))) if axes else ()
