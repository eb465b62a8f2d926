"""Which device runs a cast, or a kernel that another thread launches."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npusim
from npusim.frontends import asc

X = np.float32([[1e6, 2.5] * 16])


@asc.jit
def idle():
    pass


def test_a_worker_thread_launches_on_the_device_around_it():
    with npusim.device("ascend-950pr") as device, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: idle[1](), range(8)))
    assert len(device.results) == 8 and set(results) == set(device.results)
    assert {result.chip.name for result in device.results} == {"ascend-950pr"}


def test_a_threads_own_device_is_its_alone():
    entered, launched = threading.Event(), threading.Event()

    def work():
        with npusim.device("atlas-a3"), ThreadPoolExecutor(1) as inner:
            entered.set()
            launched.wait(10)
            return inner.submit(idle[1]).result().chip.name

    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(work)
        entered.wait(10)
        assert idle[1]().chip.name == "atlas-a2"
        launched.set()
    assert theirs.result() == "atlas-a3"


def test_a_cast_that_names_no_chip_keeps_the_default_and_warns():
    with npusim.device("atlas-inference") as device:
        for call in (npusim.cast, npusim.quantize):
            with pytest.warns(UserWarning, match="runs on atlas-a2, not on the atlas-inference") as caught:
                assert call(X, "int8").chip.name == "atlas-a2"
            assert caught[0].filename == __file__
        with warnings.catch_warnings(action="error"):
            npusim.cast(X, "float16", chip="atlas-a2")
            with npusim.device("Ascend910B2"):
                npusim.cast(X, "float16")
    assert not device.results


def test_a_devices_own_cast_has_its_chip_and_settings():
    device = npusim.device("atlas-inference", strict=True)
    result = device.cast(X, "float16")
    assert device.results == [result] and result.output[0, :2].tolist() == [65504, 2.5]
    with pytest.raises(npusim.ProgramError, match="inexact-range"):
        device.cast(np.int32([5000]), "int8")
    with pytest.raises(npusim.UsageError, match="cache must be set on the device"):
        device.cast(X, "float16", cache="cold")
    assert npusim.device("ascend-950pr").quantize(X, "int8").chip.name == "ascend-950pr"
