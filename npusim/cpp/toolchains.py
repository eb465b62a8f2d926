"""The records of `toolchains.toml`."""

import tomllib
from functools import cache
from pathlib import Path

import msgspec

from npusim.chips import Chip


class Toolchain(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    macros: dict[str, int]
    project_names: list[str]
    soc_version: int
    project_folder: str = ""  # where a project keeps the files that are for this architecture only
    reserved_workspace_bytes: int = 16 << 20
    reserved_ub_bytes: int = 0  # that ASC_UB_SIZE leaves out
    allocation_slack_bytes: int = 32  # that aclrtMalloc adds
    vector_cores_per_core: int = 1


@cache
def toolchain_of(chip: Chip) -> Toolchain:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return msgspec.convert(tables[chip.architecture] | tables.get(chip.product, {}), Toolchain)
