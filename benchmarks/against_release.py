"""Lists what this tree gives differently from the first release: python -m benchmarks.against_release"""

import json
from collections import Counter

from benchmarks.commands import ROOT, Command, first_release, run

_MOST_SHOWN = 12  # of each aspect


def main() -> None:
    script = ROOT / "benchmarks" / "outcomes.py"
    with first_release() as release:
        before = json.loads(run(Command([script, release], release)).output)
        now = json.loads(run(Command([script, release, *before["types"]])).output)
    differing: Counter[str] = Counter()
    for name, old in before["outcomes"].items():
        for aspect in ("bits", "findings", "cycles"):
            new = now["outcomes"][name].get(aspect)
            if new != old.get(aspect):
                differing[aspect] += 1
                if differing[aspect] <= _MOST_SHOWN:
                    print(f"{name}: {aspect} were {old.get(aspect)}, and are {new}")
    ran = sum("cycles" in outcome for outcome in before["outcomes"].values())
    print(f"{len(before['outcomes']):,} cases, of which {ran:,} run; differences: {dict(differing) or 'none'}")


if __name__ == "__main__":
    main()
