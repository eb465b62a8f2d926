"""`check`: what a chip can do with a pair."""

from npusim.studies.support.answer import Support, Verdict
from npusim.studies.support.apis import APIS, range_text, route_mode
from npusim.studies.support.checking import check, differences, matrix, parse_api

__all__ = ["APIS", "Support", "Verdict", "check", "differences", "matrix", "parse_api", "range_text", "route_mode"]
