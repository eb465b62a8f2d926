"""The shipped products and their SoCs."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from npusim.errors import unknown_name

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_CHIP = "atlas-a2"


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


def socs(product: str) -> list[str]:
    """A product's SoCs, the default first."""
    document = shipped_file(CONFIGS / f"{product}.toml")
    return [document["soc"], *document.get("socs", {})]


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
    listing = _listings().get(_normalised(name))
    if listing is None:
        error = unknown_name("chip", name, (listing.name for listing in _listings().values()))
        advice = "`npusim chips` lists the chips; a chip file's name ends in .toml."
        raise type(error)(f"{str(error).partition(' Choose from')[0]} {advice}")
    return listing
