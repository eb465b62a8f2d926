"""C++ kernels get the checks that Python ones do, and C++ programs the runtime's statuses."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npusim
from npusim.kernel import polling
from tests.cpp.helpers import PROGRAMS, errors_of, kernels_of, line_of

SOURCE = "hazards.cpp"
WAYS_TO_POLL = pytest.mark.parametrize("how", range(3), ids=["GetValue", "pointer", "DataCopy"])


def kernels(chip="atlas-a2"):
    return kernels_of(SOURCE, chip)


def blames(finding, *marks):
    return [location.line for location in finding.locations] == [line_of(SOURCE, mark) for mark in marks]


def test_a_store_through_a_pointer_needs_its_flag():
    y = np.zeros(64, np.float32)
    (race,) = errors_of(kernels().fill_by_pointer[1], y, 0)
    assert "SetFlag<HardEvent::S_V>" in race.advice and blames(race, "cast after the stores", "pointer store")
    assert not kernels().fill_by_pointer[1](y, 1).findings and y.tolist() == list(range(64))


@pytest.mark.parametrize("by_pointer", [0, 1])
def test_scalar_stores_of_several_cores_to_one_line(by_pointer):
    (race,) = errors_of(kernels().share_a_line[8], np.zeros(8, np.int32), by_pointer)
    assert race.kind == "race" and "cache line" in race.message


def test_strided_arguments_that_share_bytes():
    both = np.zeros(1024, np.float32)
    assert errors_of(kernels().copy_tiles[4], both[:512:2], both[128:640:2])[0].kind == "race"
    assert not kernels().copy_tiles[4](both[:512:2], both[1:512:2]).findings


@pytest.mark.filterwarnings("ignore::npusim.runtime.host.KernelWarning")
def test_the_warnings_that_follow_values():
    x, y = np.arange(16 * 544, dtype=np.float32) % 2000 + 1, np.zeros(16 * 544, np.float16)
    (found,) = kernels().narrow_in_place[1](x, y).findings
    assert (found.kind, found.count) == ("type-mismatch", (x != y).sum()) and blames(found, "tails", "rows")
    (found,) = kernels().overflow_then_cast[1](np.float16([1, 4000] * 32), np.zeros(64, np.int8)).findings
    assert (found.kind, found.count) == ("non-finite-cast", 32) and blames(found, "to int8", "overflows")


@pytest.mark.filterwarnings("ignore::npusim.runtime.host.KernelWarning")
def test_narrowing_in_place_is_followed_through_registers():
    x, y = np.arange(256, dtype=np.float32) + 1, np.zeros(256, np.float16)
    launch = kernels("ascend-950").narrow_in_registers[1]
    assert not launch(x, y, 0).findings and y.tolist() == x.tolist()
    (found,) = launch(x, y, 1).findings
    assert (found.kind, found.count) == ("type-mismatch", (x != y).sum())
    assert found.locations[1].line == line_of(SOURCE, "narrowing cast")


@pytest.mark.filterwarnings("ignore::npusim.runtime.host.KernelWarning")
@pytest.mark.parametrize(("in_registers", "mark"), [(0, "division before"), (1, "division within")])
def test_infinities_are_followed_through_registers(in_registers, mark):
    x, y, launch = np.ones(128, np.float32), np.zeros(64, np.int32), kernels("ascend-950").divide_then_cast[1]
    x[:2] = np.inf, np.nan  # these came with the input
    assert not launch(x, y, in_registers).findings
    x[70:75] = 0
    (found,) = launch(x, y, in_registers).findings
    assert (found.kind, found.count) == ("non-finite-cast", 5) and blames(found, "register cast", mark)


@WAYS_TO_POLL
def test_polling(how, monkeypatch):
    def arrays():
        return np.zeros((3, 48), np.int32)

    launch, (flags, rows, out) = kernels().pass_round[3], arrays()
    assert not launch(flags, rows, out, how, -1, 1).findings and out[:24:8].tolist() == [2, 3, 1]
    assert errors_of(kernels().read_without_waiting[2], *arrays()[:2], how)[0].kind == "race"
    if how < 2:  # the copies that poll drain every pipe, but only after the flag is up
        assert errors_of(launch, *arrays(), how, -1, 0)[0].facts["memory"] == "rows"
    monkeypatch.setattr(polling, "_STUCK_READS", 100)
    monkeypatch.setattr(polling, "_STUCK_INSTRUCTIONS", 500)
    assert errors_of(launch, *arrays(), how, 1, 1)[0].kind == "deadlock"


@pytest.mark.filterwarnings("ignore::npusim.runtime.host.KernelWarning")
def test_atomic_types():
    x, y = np.full((2, 8), 1.5, np.float32)
    assert not kernels().atomic[1](x, y, 0).findings and (y == 3).all()
    assert [finding.kind for finding in kernels().atomic[1](x, y, 1).findings] == ["type-mismatch"]
    assert errors_of(kernels().atomic[1], x, y, 3)[0].kind == "unsupported"
    assert "no atomic max" in errors_of(kernels("atlas-inference").atomic[1], x, y, 2)[0].message


@pytest.mark.parametrize(
    ("chip", "taken", "refused"),
    [("atlas-a2", [0, 3, 4, 6], [1, 2, 5]), ("ascend-950", [0, 1, 3, 4, 5], [2]), ("atlas-training", [], [0, 3, 6])],
)
def test_control_calls(chip, taken, refused):
    assert not any(kernels(chip).control[1](which).findings for which in taken)
    assert {errors_of(kernels(chip).control[1], which)[0].kind for which in refused} == {"unsupported"}


def test_refused_casts_get_their_chains():
    assert "to float32 with CAST_RINT" in errors_of(kernels().refused_cast[1], 0)[0].message
    assert "to float16 with CAST_ODD, then cast to int8" in errors_of(kernels().refused_cast[1], 1)[0].advice


def test_an_odd_size_leaves_the_next_tensor_misaligned():
    assert errors_of(kernels().allocate_odd_size[1])[0].kind == "misaligned"


def test_nan_on_310p_from_a_worker_thread():
    anywhere, y = npusim.load_kernels(PROGRAMS / SOURCE), np.zeros(16, np.float16)
    with npusim.device("atlas-inference") as device, ThreadPoolExecutor(1) as pool:
        pool.submit(anywhere.to_half[1], np.full(16, np.nan, np.float32), y).result()
    assert len(device.results) == 1 and (y == 65504).all()


def test_the_runtimes_statuses(cli, capfd):
    result = cli("run", PROGRAMS / "statuses.cpp")
    lines = (line.split() for line in (result.stdout + capfd.readouterr().out).splitlines())
    assert {words[0]: int(words[1]) for words in lines if len(words) == 2} == {
        **dict.fromkeys(["init", "message_again", "device", "wrong_kind", "nothing"], 0),
        **dict.fromkeys(["negative_device", "far_device", "reset_far_device"], 107001),
        **{"again": 100002, "message": 1, "too_much": 207001, "copied": 42, "too_long": 107000},
    }
