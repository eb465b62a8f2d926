"""The first release's signatures, members, options, JSON keys and trace lines still hold.

`first_details.json` is what `details.py` gave at 0bd80ee, less what its manual never offered: the members that it
does not name, and the internal methods `signal`, `consume`, `attach` and `element`. Never edit it.
"""

import json
from pathlib import Path

import pytest

from npusim.trace.spelling import MNEMONICS
from tests.release.details import PARTS, write_inputs

RELEASED = json.loads(Path(__file__).with_name("first_details.json").read_text())


@pytest.mark.parametrize("part", PARTS)
def test_nothing_has_changed(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    assert sorted(set(RELEASED[part]) - set(PARTS[part]())) == []


def test_every_mnemonic_is_known_and_is_in_the_stored_trace():
    """tests/trace/test_round_trip.py runs that trace, and so holds their arguments too."""
    stored = Path(__file__).parents[1] / "trace" / "version_1.trace"
    used = {line.split()[0] for line in stored.read_text().splitlines() if line.strip()}
    assert set(RELEASED["mnemonics"]) <= MNEMONICS.keys() & used


def test_the_instructions_that_moved_keep_their_old_path():
    from npusim import isa
    from npusim.program import Copy, SetFlag

    assert (Copy, SetFlag) == (isa.Copy, isa.SetFlag)
