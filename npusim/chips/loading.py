"""Builds a `Chip` in layers: architecture, product, SoC, the user's files, then overrides."""

import copy
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from npusim.chips import catalogue
from npusim.chips.latencies import with_both_forms
from npusim.chips.multiples import as_multiple, scaled
from npusim.chips.record import REGISTER_CAPABILITIES, Chip
from npusim.chips.validation import PARAMETERS, TABLES, check_keys, validated
from npusim.errors import FileError, UsageError
from npusim.files import parse_size, read_text

FORMAT_VERSION = 1
BANDWIDTHS = {"memory_efficiency": "memory_gbs", "l2_efficiency": "l2_gbs"}  # each share, and what it is a share of
_MOST_USER_FILES = 16  # in one chain of `extends`
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}

ChipSpec = Chip | str | os.PathLike[str]
Fields = dict[str, Any]


def load_chip(name_or_path: ChipSpec, overrides: Mapping[str, Any] | None = None) -> Chip:
    """Load a product, a SoC or a TOML file that extends one, with any parameters overridden.

    An override's key is a parameter's name, or a dotted path into a table, such as `casts.float32.int8`.
    A value such as `2x` is a multiple of the chip's own figure.
    """
    if not isinstance(name_or_path, Chip | str | os.PathLike):
        raise UsageError(f'A chip is a name such as "atlas-a2", a path or a Chip, not {name_or_path!r}.')
    if overrides and not isinstance(overrides, Mapping):
        raise UsageError(f'Overrides are a dictionary such as {{"cores": 24}}, not {overrides!r}.')
    chip = name_or_path if isinstance(name_or_path, Chip) else _load(os.fspath(name_or_path))
    return _extend(chip, overrides, "an override") if overrides else chip


def as_saved(base: Chip, changes: Mapping[str, Any]) -> Fields:
    """The overrides that a chip file or a trace stands for, given those that it lists.

    An efficiency without its bandwidth is a share of the bandwidth that npusim first shipped. Some of those were
    corrected since, and such a file must go on describing the same memory.
    """
    keys = {_parameter_name(key.lower()) for key, value in changes.items() if as_multiple(value) is None}
    first = catalogue.first_bandwidths(base.soc)
    given = {*(_parameter_name(key.lower()) for key in changes), *base.overrides}
    implied = {
        bandwidth: {"value": first[bandwidth], "basis": "fitted", "source": f"what the file's {share} is a share of"}
        for share, bandwidth in BANDWIDTHS.items()
        if share in keys and bandwidth in first and bandwidth not in given
    }
    return implied | dict(changes)


def overrides_to_save(chip: Chip) -> Fields:
    """Its overrides, with the bandwidth of each efficiency, which then keeps its meaning whatever is shipped later."""
    bandwidths = (bandwidth for share, bandwidth in BANDWIDTHS.items() if share in chip.overrides)
    return {name: getattr(chip, name) for name in bandwidths} | chip.overrides


def products_where(able: Callable[[Chip], object]) -> list[str]:
    return [product for product in catalogue.products() if able(load_chip(product))]


def _load(name: str, folder: Path = Path(), depth: int = 0) -> Chip:
    if not name.lower().endswith(".toml") and os.sep not in name:
        return _shipped(catalogue.find(name))
    if "\0" in name:
        raise UsageError(f"{name!r} cannot be a chip file's name, since it holds a NUL character.")
    path = folder / name
    if depth == _MOST_USER_FILES:
        raise UsageError(f"Chip files extend each other in a circle, or over {depth} deep.")
    try:
        document = {key.lower(): value for key, value in tomllib.loads(read_text(path)).items()}
        repr(document)  # hexadecimal integers of any length are read, but no message could show them
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FileError(
            f"{path} is not valid TOML: {error}. Write `name = value`, with text in quotes and a decimal point."
        ) from None
    except ValueError:  # Python's limit on the digits of an integer
        raise FileError(f"{path} holds a number with thousands of digits. Shorten it.") from None
    try:
        if str(document.pop("version", FORMAT_VERSION)).strip() != str(FORMAT_VERSION):
            raise UsageError(
                f"This npusim reads chip files of `version = {FORMAT_VERSION}`; a later one may need an upgrade."
            )
        base = document.pop("extends", None)
        if not isinstance(base, str):
            raise UsageError('A chip file starts from another chip. Add a line such as extends = "atlas-a2".')
        chip = _load(base, path.parent, depth + 1)
        return _extend(chip, {"name": path.stem} | as_saved(chip, document), path.name)
    except UsageError as error:
        raise (error if depth else UsageError(f"{path}: {error}")) from None


def _parameter_name(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip())


@cache
def _shipped(listing: catalogue.Listing) -> Chip:
    path = catalogue.CONFIGS / f"{listing.product}.toml"
    layers = [catalogue.shipped_file(path).get("socs", {}).get(listing.soc, {}), catalogue.shipped_file(path)]
    while "extends" in layers[-1]:
        path = path.parent / layers[-1]["extends"]
        layers.append(catalogue.shipped_file(path))
    fields: Fields = {"evidence": {}}
    for layer in reversed(layers):
        # A bare figure keeps the evidence of the one that it replaces.
        _overlay(fields, {key: value for key, value in layer.items() if key in Chip.__struct_fields__})
    return with_both_forms(validated(fields | listing._asdict()))


def _extend(chip: Chip, changes: Mapping[str, Any], source: str) -> Chip:
    layer: Fields = {}
    for key, value in changes.items():
        name, *path = str(key).strip().lower().split(".")
        for inner in reversed(path):
            value = {inner: value}
        name = _parameter_name(name)
        _merge(layer, {name: _lower_case(value, texts=name in TABLES)})
    check_keys(layer)
    if "register_based" in layer:
        layer = dict.fromkeys(REGISTER_CAPABILITIES, layer["register_based"]) | layer
    fields = msgspec.to_builtins(chip)
    fields["evidence"] |= {key: {"basis": "assumed", "source": source} for key in layer if key in PARAMETERS}
    if isinstance(layer.get("repeat_cycles"), dict):
        layer["repeat_cycles"] = {name: _in_full(cost, source) for name, cost in layer["repeat_cycles"].items()}
    _overlay(fields, layer)
    for key in layer.keys() & PARAMETERS.keys():
        factor = as_multiple(fields[key])
        fields[key] = _plain_value(key, fields[key]) if factor is None else scaled(chip, key, factor)
    chip = validated(fields, check_tables=not layer.keys().isdisjoint(TABLES))
    _merge(chip.overrides, {key: layer[key] if key in TABLES else getattr(chip, key) for key in layer})
    return with_both_forms(chip, layer)


def _in_full(cost: Any, source: str) -> Fields:
    """A user's entry of `repeat_cycles`, which is assumed unless it says otherwise."""
    table = cost if isinstance(cost, dict) else {"value": cost}
    return {"basis": "assumed", "source": source} | table


def _lower_case(value: Any, texts: bool) -> Any:
    """Tables with their keys in lower case, and their texts too if asked."""
    if isinstance(value, dict):
        table = {str(key).strip().lower(): inner for key, inner in value.items()}
        return {
            key: inner if key == "source" else _lower_case(inner, texts or key == "basis")
            for key, inner in table.items()
        }
    return value.lower() if texts and isinstance(value, str) else value


def _plain_value(key: str, value: Any) -> Any:
    """A figure as people type it, or as NumPy holds it, in a form that the record takes."""
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    text = value.strip().lower()
    if key.endswith("_bytes") and text[-1:].isalpha():
        with suppress(UsageError):  # the record's refusal names the parameter
            return parse_size(text.removesuffix("b"))
    return _SWITCHES.get(text, value.strip())


def _overlay(fields: Fields, layer: Fields) -> None:
    """A figure is a bare value, or a table of `value`, `basis` and `source`."""
    for key, value in layer.items():
        if key in PARAMETERS and isinstance(value, dict) and "value" in value:
            given = {name: text for name, text in value.items() if name != "value"}
            fields["evidence"][key] = fields["evidence"].get(key, {}) | given
            value = value["value"]
        _merge(fields, {key: value})


def _merge(into: Fields, layer: Fields) -> None:
    if "value" in layer:
        into.pop("by_type", None)  # a new cost holds for every type
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into.pop(key, None)  # a rule that is given again moves to the end, where it wins
            into[key] = copy.deepcopy(value)
