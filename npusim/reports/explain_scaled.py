"""What `explain` shows for a dump with scales."""

from rich.console import Group
from rich.text import Text

from npusim.chips.quantisers import TITLES
from npusim.reports.text import counted, labelled, table
from npusim.studies.explain.scaled import ScaledExplanation


def scaled_explanation_report(explanation: ScaledExplanation) -> Group:
    best = explanation.fits[0]
    name = f"{best.scheme}, by {TITLES[best.scheme.operator]} on {', '.join(best.chips)}"
    answer, clue = f"Matches {name}.", ""
    if not explanation.exact:
        wrong = f"{counted(best.wrong_codes, 'code')} and {counted(best.wrong_scales, 'scale')} wrong"
        answer = f"No scheme matches. The closest, with {wrong}, is {name}."
        clue = "Smoothing, min_scale and dst_type_max are not tried. Check that the files belong together."
        if best.off_by_one == best.wrong_codes < explanation.elements / 100:
            clue = (
                "No code is off by more than one. The vendor does not specify a division's last bit, which may be why."
            )
    rows = [
        (str(fit.scheme), TITLES[fit.scheme.operator], fit.details, " ".join(fit.chips)) for fit in explanation.fits
    ]
    counts = f"{counted(explanation.elements, 'element')} with {counted(explanation.scales, 'scale')}"
    return Group(
        Text(f"{explanation.src} to {explanation.dst}, {counts}", "bold"),
        labelled([("Output", answer), ("Clue", clue)]),
        "",
        table(("Scheme", "Operator", "Options", "Chips"), rows),
    )
