"""Which rounding and overflow rule made a dump, and what each rule makes of one value."""

from npusim.studies.explain.search import Comparison, Explanation, Fit, explain
from npusim.studies.explain.value import ValueTable, explain_value

__all__ = ["Comparison", "Explanation", "Fit", "ValueTable", "explain", "explain_value"]
