"""Every kind of fault that a trace can hold: its kind, its lines and its wording."""

import json

import numpy as np
import pytest

from npusim import ProgramError
from npusim.errors import Finding, Location
from npusim.frontends.trace import run_trace
from npusim.machine import Ledger

FIRST_LINE = 7
LOAD = "copy a, x, count=64; set_flag MTE2_V; wait_flag MTE2_V"
STORE = "set_flag V_MTE3; wait_flag V_MTE3; copy y, b, count=64"


@pytest.fixture
def run(trace):
    """Runs statements that `;` separates. The first is on FIRST_LINE."""

    def run(body, blocks=1, **options):
        lines = ["tensor x float32 [4096]", "tensor y float32 [4096]", f"launch k, blocks={blocks}"]
        lines += ["buffer a float32 [256]", "buffer b float32 [256]", *body.split(";"), "end"]
        return run_trace(trace("\n".join(lines)), **options)

    return run


@pytest.fixture
def findings(run):
    def findings(body, **options):
        try:
            return run(body, **options).results[0].findings
        except ProgramError as error:
            return error.findings

    return findings


def statements(finding):
    return [location.line - FIRST_LINE for location in finding.locations]


@pytest.mark.parametrize(
    ("body", "order", "lines", "wording"),
    [
        ("copy a, x, count=64; abs b, a[32], count=64", "read after write", [1, 0], "bytes 128 to 256 of a in UB"),
        (f"{LOAD}; abs b, a, count=64; copy a, x, count=8; barrier ALL", "write after", [4, 3], "set_flag V_MTE2"),
        ("copy a, x, count=64; duplicate a, count=8", "write after write", [1, 0], "wait_flag MTE2_V"),
        ("copy a, x, count=64; copy a, y, count=64", "write after write", [1, 0], "barrier MTE2"),
        (f"duplicate b, count=64; {STORE}; copy a, y[8], count=8", "read after write", [4, 3], "32 to 64 of y in GM"),
        ("copy a, x, count=64; get_value a[3]", "read after write", [1, 0], "set_flag MTE2_S"),
    ],
)
def test_a_race_names_both_lines_the_bytes_and_the_fix(findings, body, order, lines, wording):
    (race,) = (finding for finding in findings(body) if statements(finding) == lines)
    assert (race.kind, race.severity, race.core) == ("race", "error", 0)
    assert order in race.message and wording in race.message
    assert all(str(location) in race.message for location in race.locations)


def test_interleaved_strides_are_no_race(findings):
    load = "copy a[{}], x, length=32, bursts=8, dst_gap=32"
    assert not findings(f"{load.format(0)}; {load.format(8)}")
    assert [finding.kind for finding in findings(f"{load.format(0)}; {load.format(16)}")] == ["race"]


def test_cores_race_on_gm_unless_a_sync_all_lies_between(findings):
    store = "duplicate b, count=8, scalar=core; set_flag V_MTE3; wait_flag V_MTE3; copy y[core * 8], b, count=8"
    (race,) = findings(f"{store}; copy a, y[8 - core * 8], count=8", blocks=2)[:1]
    assert race.kind == "race" and "of core 1" in race.message and "`sync_all`" in race.message
    assert not findings(f"{store}; sync_all; copy a, y[8 - core * 8], count=8", blocks=2)


def test_cores_that_store_the_same_bytes_are_only_redundant(findings):
    assert [f.kind for f in findings(f"duplicate b, count=64, scalar=1; {STORE}", blocks=3)] == ["redundant-write"]
    assert [f.kind for f in findings(f"duplicate b, count=64, scalar=core; {STORE}", blocks=3)] == ["race"]


@pytest.mark.parametrize(
    ("body", "order"),
    [
        # Core 0's ones may land after core 1's twos.
        ("{ones}; if core == 1; barrier ALL; duplicate b, count=64, scalar=2; {store}; end", "write after write"),
        # Core 1's ones may land before core 0 has read what was there.
        ("if core == 0; copy a, y, count=64; barrier ALL; end; {ones}", "write after read"),
    ],
)
def test_a_redundant_store_hides_no_race(findings, body, order):
    race, redundant = findings(body.format(ones=f"duplicate b, count=64, scalar=1; {STORE}", store=STORE), blocks=2)
    assert (race.kind, redundant.kind) == ("race", "redundant-write") and order in race.message


def test_a_fix_tells_two_copies_apart(findings):
    (race,) = findings("copy a, x, count=64; copy y, a, count=64")
    assert "after the DataCopy on MTE2 and `wait_flag MTE2_MTE3` before the DataCopy on MTE3" in race.message


def test_an_access_before_a_tensor_blames_the_offset(findings):
    (stray,) = findings("copy a, x[-8], count=64")
    assert "bytes -32 to 224 of x" in stray.message and "Check the offset" in stray.message


def test_atomic_stores_do_not_race_with_each_other(run):
    outcome = run(f"duplicate b, count=64, scalar=core; {STORE}, atomic=add", blocks=5)
    assert not outcome.results[0].findings
    assert outcome.tensors["y"].array[:65].tolist() == [10] * 64 + [0]


def test_scalar_stores_of_two_cores_clash_within_a_cache_line(findings):
    (race,) = findings("set_value y[core], code=1", blocks=2)
    assert race.kind == "race" and "64 bytes apart" in race.message
    assert not findings("set_value y[core * 16], code=1", blocks=2)


def test_one_fault_in_a_loop_over_48_cores_is_one_finding(findings):
    (race,) = findings("for i in 0..10; copy a, x[i * 8], count=64; abs b, a, count=64; barrier ALL; end", blocks=48)
    assert (race.kind, race.count) == ("race", 480)


def test_a_run_goes_on_past_an_error_to_count_it_and_find_others(findings):
    body = "for i in 0..10; copy a, x[4090 + i], count=8; end; cast b, a, count=64, mode=none;" + STORE
    found = findings(body, blocks=48)
    assert [(finding.kind, finding.count) for finding in found] == [("out-of-bounds", 480), ("unsupported", 48)]


@pytest.mark.parametrize(
    ("body", "options", "kind", "lines", "wording"),
    [
        ("wait_flag MTE2_V", {}, "deadlock", [0], "set_flag MTE2_V, 0"),
        ("wait_flag V_MTE2; set_flag MTE2_V; wait_flag MTE2_V; set_flag V_MTE2", {}, "deadlock", [0], "waits forever"),
        ("wait_flag V_S; set_flag V_S", {}, "deadlock", [0], "scalar pipe"),
        ("set_flag V_S; set_flag V_S; barrier ALL", {}, "deadlock", [2, 1], "set twice"),
        ("if core == 1; sync_all; end", {"blocks": 2}, "deadlock", [1], "block 0 ends"),
        ("sync_all", {"blocks": 49}, "deadlock", [0], "at most 48"),
        ("set_flag V_MTE3, 2", {}, "unpaired-flag", [0], "wait_flag V_MTE3, 2"),
        ("set_flag V_MTE3, 4", {"chip": "atlas-training"}, "unsupported", [0], "0 to 3"),
        ("copy a, x[4090], count=8", {}, "out-of-bounds", [0], "16,360 to 16,392 of x, which has 16,384"),
        ("copy a, x[-8], count=8", {}, "out-of-bounds", [0], "-32 to 0 of x"),
        ("copy a, x until 16, count=8", {}, "out-of-bounds", [0], "declared to end at 16"),
        ("duplicate a, count=257", {}, "out-of-bounds", [0], "0 to 1,028 of a, which has 1,024"),
        ("abs b, a, mask=300, counter=true", {}, "out-of-bounds", [0], "counter mode"),
        ("copy a[4], x, count=8", {}, "misaligned", [0], "multiple of 8 elements"),
        ("abs a[8], a, count=128", {}, "overlap", [0], "a buffer of its own"),
        ("buffer c float32 [49152]", {}, "ub-overflow", [0], "198,656 bytes of UB, but atlas-a2 has 196,608"),
        ("abs b, a, mask=64, repeats=256", {}, "repeat-limit", [0], "1 x 255"),
        ("cast b as half, a as int32, count=8, mode=none", {}, "scale-unset", [0], "set_deq_scale scale=1"),
        ("cast b, a, count=8, mode=none", {}, "unsupported", [0], "use a copy"),
        ("copy_pad a, x, count=3", {"chip": "atlas-inference"}, "unsupported", [0], "no DataCopyPad"),
        ("copy a, x, count=11", {}, "dropped-tail", [0], "drops the last 3"),
        (f"{LOAD}; abs b, a[32], count=64; {STORE}", {}, "uninitialised-read", [6], "128 uninitialised bytes reach y"),
        ("get_value a[1]", {}, "uninitialised-read", [0], "reach a scalar"),
        ("abs b, a, mask=[1, 1]", {}, "portability", [0], "second mask word"),
    ],
)
def test_a_fault_is_found_at_its_line(findings, body, options, kind, lines, wording):
    finding = findings(body, **options)[0]
    assert (finding.kind, statements(finding)) == (kind, lines)
    assert wording in finding.message


def test_padding_that_is_converted_but_never_stored_is_ordinary(findings):
    body = "copy_pad a, x, count=5; set_flag MTE2_V; wait_flag MTE2_V; cast b as int32, a, count=64, mode=rint;"
    body += "set_flag V_MTE3; wait_flag V_MTE3; copy_pad y, b, count="
    assert not findings(body + "5")
    assert [finding.kind for finding in findings(body + "6")] == ["uninitialised-read"]


def test_each_block_gets_a_fresh_poisoned_ub(run):
    body = "if core == 0; duplicate b, count=8; end; barrier ALL; copy y[core * 8], b, count=8"
    stored = run(body, blocks=50).tensors["y"].array.view(np.uint32)
    assert stored[:400].tolist() == [0] * 8 + [0xCDCDCDCD] * 392


def test_an_allowed_access_outside_reads_poison_and_writes_nothing(run):
    x = np.arange(4096, dtype=np.float32)
    body = "copy a, x[4088], count=16; barrier ALL; copy y, a, count=16; copy y[4088], a, count=16"
    outcome = run(body, allow=["out-of-bounds"], inputs={"x": x})
    y = outcome.tensors["y"].array
    assert y[:8].tolist() == y[-8:].tolist() == x[-8:].tolist()
    assert set(y[8:16].view(np.uint32).tolist()) == {0xCDCDCDCD}
    assert {(finding.kind, finding.severity) for finding in outcome.results[0].findings} == {
        ("out-of-bounds", "warning")
    }


def test_an_allowed_race_runs_in_program_order(run):
    x = -np.arange(4096, dtype=np.float32)
    outcome = run("copy a, x, count=64; abs b, a, count=64; copy y, b, count=64", allow=["race"], inputs={"x": x})
    assert outcome.tensors["y"].array[:64].tolist() == list(range(64))
    assert [finding.severity for finding in outcome.results[0].findings] == ["warning", "warning"]


def test_a_deadlock_cannot_be_allowed(findings):
    assert [(f.kind, f.severity) for f in findings("wait_flag MTE2_V", allow=["deadlock"])] == [("deadlock", "error")]


def test_strict_turns_a_warning_into_an_error(run):
    with pytest.raises(ProgramError, match=r"error\[dropped-tail\]"):
        run("copy a, x, count=11", strict=True)


def test_a_finding_has_its_facts_as_fields(findings):
    (race,) = findings("copy a, x, count=64; abs b, a[8], count=16")
    wanted = {"memory": "a", "start": 32, "stop": 96, "earlier": "DataCopy", "later": "abs", "event": "MTE2_V"}
    assert wanted.items() <= race.facts.items()
    assert wanted.items() <= json.loads(json.dumps(race.to_dict()))["facts"].items()
    assert race.message.endswith(race.advice)


@pytest.mark.parametrize(
    ("language", "call"),
    [("python", "set_flag(MTE2_V)"), ("trace", "`set_flag MTE2_V`"), ("cpp", "SetFlag<HardEvent::MTE2_V>")],
)
def test_advice_is_in_the_language_of_the_line(findings, language, call):
    (race,) = findings("copy a, x, count=64; abs b, a, count=16")
    assert race.at(Location("kernel", 1, language)).advice.startswith(f"Add {call} after the DataCopy")


def test_braces_in_a_users_name_stay_text(findings):
    (fault,) = findings('buffer "{deque}" float32 [8]; duplicate "{deque}", count=64')
    assert "of {deque}, which has 32 bytes" in fault.message
    assert Finding.of("portability", "{x} {").at(Location("kernel", 1)).message == "{x} {"


def test_faults_at_one_line_are_one_finding_if_only_their_numbers_differ():
    ledger = Ledger()
    for memory, start in (("queue_0", 0), ("queue_1", 4096), ("other", 0)):
        ledger.note(Finding.of("misaligned", "{memory} at {start}.", Location("kernel", 1), memory=memory, start=start))
    assert [(each.message, each.count) for each in ledger.findings] == [("queue_0 at 0.", 2), ("other at 0.", 1)]


def test_the_scalar_unit_hangs_once_a_waiting_pipes_queue_is_full(findings):
    """The wait and the instructions behind it fill the queue before the scalar unit reaches the set."""

    def kinds(behind_the_wait):
        work = "; ".join(["duplicate a, count=8"] * behind_the_wait)
        found = findings(f"wait_flag MTE2_V; {work}; set_flag MTE2_V", overrides={"queue_depth": 4})
        return [finding.kind for finding in found]

    assert (kinds(3), kinds(4)) == ([], ["deadlock"])
