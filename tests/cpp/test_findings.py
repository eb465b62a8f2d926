"""What is wrong with a C++ kernel is said at its line, and in its language."""

import numpy as np
import pytest

import npusim
from npusim.cpp.errors import CrashError
from tests.cpp.helpers import errors_of, kernels_of, line_of


def arrays():
    return np.ones(64, np.float32), np.zeros(64, np.float16)


def launch(name, blocks=1):
    return getattr(kernels_of("faults.cpp"), name)[blocks]


@pytest.mark.parametrize(
    ("name", "kind", "marks", "words"),
    [
        ("no_flag", "race", ["store", "cast"], "Add SetFlag<HardEvent::V_MTE3> after the Cast"),
        ("too_long", "out-of-bounds", ["too long"], "of first, which has 256 bytes"),
        ("raw_overrun", "out-of-bounds", ["raw overrun"], "pointer store writes bytes 128 to 130 of y"),
        ("raw_ub_store_then_cast", "race", ["cast after it", "raw store"], "SetFlag<HardEvent::S_V>"),
        ("raw_ub_overrun", "out-of-bounds", ["raw ub overrun"], "pointer load reads bytes 128 to 130 of second"),
        ("struct_overrun", "out-of-bounds", ["struct overrun"], "bytes 256 to 260 of x"),
        ("never_freed", "queue-misuse", ["never freed", "never freed"], "Call FreeTensor first"),
        ("odd_allocation", "misaligned", ["odd allocation"], "UB address 12"),
        ("too_much_ub", "ub-overflow", ["too much"], "huge 204,800"),
        ("no_such_cast", "unsupported", ["no such cast"], "float16"),
        ("atomic_type", "unsupported", ["atomic type"], "int64"),
        ("control_bit", "unsupported", ["control bit"], "SetCtrlSpr"),
        ("reinterprets", "unsupported", ["reinterprets"], "cannot reinterpret a GlobalTensor"),
        ("sorts", "unsupported", ["sorts"], "npusim does not model Sort. Sorting is left out."),
        ("multiplies", "unsupported", ["multiplies"], "does not model Matmul. The matrix unit is left out."),
        ("threads", "unsupported", ["threads"], "does not model SIMT"),
        ("adds_too_much", "out-of-bounds", ["adds too much"], "Add reads bytes 0 to 320"),
        ("no_address", "out-of-bounds", ["no address"], "Call SetGlobalBuffer first"),
    ],
)
def test_a_fault_names_its_lines(name, kind, marks, words):
    finding = errors_of(launch(name), *arrays())[0]
    assert (finding.kind, [each.line for each in finding.locations]) == (
        kind,
        [line_of("faults.cpp", x) for x in marks],
    )
    assert finding.locations[0].file.endswith("faults.cpp")
    assert words in finding.message


def test_raw_stores_of_two_cores_race():
    (finding,) = errors_of(launch("raw_race", 2), *arrays())
    assert (finding.kind, finding.locations[0].line) == ("race", line_of("faults.cpp", "raw race"))


def test_a_failed_launch_leaves_the_arrays_alone():
    x, y = arrays()
    errors_of(launch("no_flag"), x, y)
    assert not y.any()


def test_the_compiler_orders_element_access():
    x, y = arrays()
    assert launch("element_store_then_cast")(x, y).findings == []
    assert y[0] == 3


@pytest.mark.parametrize(("name", "mark"), [("declared_too_short", "load"), ("view_too_long", "long view")])
def test_a_wrong_declared_size_is_only_a_warning(name, mark):
    with npusim.device():
        (finding,) = launch(name)(*arrays()).findings
    assert (finding.kind, finding.severity) == ("out-of-bounds", "warning")
    assert finding.locations[0].line == line_of("faults.cpp", mark)


def test_polling_in_vain_is_a_deadlock(monkeypatch):
    monkeypatch.setattr("npusim.kernel.polling._STUCK_INSTRUCTIONS", 2000)
    (finding,) = errors_of(launch("waits_for_ever"), *arrays())
    assert (finding.kind, finding.locations[0].line) == ("deadlock", line_of("faults.cpp", "waits for ever"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("crashes", "faults.cpp:{}: the program crashed"),
        ("asserts", "faults.cpp:{}: the assertion `GetBlockNum() == 3` failed"),
    ],
)
def test_a_crash_names_its_line(name, words):
    with pytest.raises(CrashError) as crash:
        launch(name)(*arrays())
    assert words.format(line_of("faults.cpp", name)) in str(crash.value)


def test_exit_in_a_kernel_does_not_end_python():
    with pytest.raises(CrashError, match="exit\\(\\) inside a kernel"):
        launch("exits", 2)(*arrays())
