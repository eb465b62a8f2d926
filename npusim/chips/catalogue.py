"""The shipped products and their SoCs."""

import re
import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from npusim.errors import UsageError, unknown_name

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Unnamed(str):
    """The default is told from the same name, typed by the user, by its identity."""


DEFAULT_CHIP: str = _Unnamed("atlas-a2")


class Listing(NamedTuple):
    name: str
    product: str
    soc: str


@cache
def shipped_file(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def products() -> tuple[str, ...]:
    """The products' names, the default first and relatives together."""
    names = sorted(path.stem for path in CONFIGS.glob("*.toml"))
    return tuple(sorted(names, key=lambda name: shipped_file(CONFIGS / f"{name}.toml").get("order", len(names))))


def architecture_entries(table: str) -> list[tuple[str, Any]]:
    """The entries that the shipped architectures have in one of their tables."""
    paths = sorted((CONFIGS / "architectures").glob("*.toml"))
    return [entry for path in paths for entry in shipped_file(path).get(table, {}).items()]


def socs(product: str) -> list[str]:
    """A product's SoCs, the default first."""
    document = shipped_file(CONFIGS / f"{product}.toml")
    return [document["soc"], *document.get("socs", {})]


def first_bandwidths(soc: str) -> dict[str, float]:
    """The nominal bandwidths that the first release gave a SoC, where they have been corrected since."""
    table = shipped_file(CONFIGS / "history" / "first_bandwidths.toml")
    return {name: gbs for name, values in table.items() for socs, gbs in values.items() if fnmatchcase(soc, socs)}


def _normalised(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


@cache
def _listings() -> dict[str, Listing]:
    listings: dict[str, Listing] = {}
    for product in products():
        aliases = shipped_file(CONFIGS / f"{product}.toml").get("aliases", "").split()
        listings |= {_normalised(name): Listing(product, product, socs(product)[0]) for name in [product, *aliases]}
        listings |= {_normalised(soc): Listing(soc, product, soc) for soc in socs(product)}
    return listings


def find(name: str) -> Listing:
    """The product or SoC with this name, in any letter case."""
    listings, key = _listings(), _normalised(name)
    if key in listings:
        return listings[key]
    # People drop the prefix. But 910B is both an old SoC and what they call the newer family.
    if listing := listings.get(f"ascend{key}"):
        family = [each for other, each in listings.items() if other.startswith(f"ascend{key}")]
        others = [each for each in family if each.product != listing.product]
        if not others:
            return listing
        raise UsageError(
            f"The chip {name!r} could be {others[0].product} (such as {others[0].soc}), "
            f"or {listing.soc} of {listing.product}. Name one."
        )
    advice = "`npusim chips` lists the chips; a chip file's name ends in .toml."
    raise unknown_name("chip", name, (listing.name for listing in listings.values()), advice)
