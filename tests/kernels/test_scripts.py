"""Users' scripts, with the vendor's imports."""

import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2, asctile
from npusim.frontends.scripts import run_script, vendor_imports
from npusim.frontends.trace import run_trace, write_trace
from npusim.runtime.host import hosts
from tests.kernels.helpers import gm

SCRIPT = """
    import argparse
    import numpy as np
    import asc
    import asc.runtime.config as config
    import asc.lib.runtime as rt
    from kernel_sizes import SIZE

    @asc.jit(kernel_type=config.KernelType.AIV_ONLY)
    def copy(x: asc.GlobalAddress, y: asc.GlobalAddress, count: int):
        x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        y_gm.set_global_buffer(y)
        local = asc.LocalTensorAuto(x.dtype, SIZE)
        asc.data_copy(local, x_gm, count)
        asc.data_copy(y_gm, local, count)

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("-r", default="Model")
        parser.add_argument("-v", nargs="*", default=[])
        parser.add_argument("--count", type=int, default=SIZE)
        args = parser.parse_args()
        x, y = np.ones(SIZE, np.float32), np.zeros(SIZE, np.float32)
        for platform in args.v or [None]:
            if platform:
                config.set_platform(config.Backend(args.r), config.Platform(platform))
            copy[1, rt.current_stream()](x, y, args.count)
        print("copied", y.sum())
"""


@pytest.fixture
def script(tmp_path):
    def save(text=SCRIPT):
        (tmp_path / "kernel_sizes.py").write_text("SIZE = 4096")
        (tmp_path / "script.py").write_text(textwrap.dedent(text))
        return tmp_path / "script.py"

    yield save
    sys.modules.pop("kernel_sizes", None)


def socs(results):
    return [result.chip.soc for result in results]


def test_a_script_runs_as_main_with_its_own_arguments_and_leaves_nothing_behind(script, capsys):
    argv, path = sys.argv[:], sys.path[:]
    assert socs(run_script(script(), ["--count", "64"])) == ["Ascend910B2"]
    assert capsys.readouterr().out == "copied 64.0\n"
    assert (sys.argv, sys.path) == (argv, path) and "asc" not in sys.modules


@pytest.mark.parametrize("backend", ["Model", "NPU"])
def test_set_platform_picks_the_chip_unless_the_caller_does(script, backend):
    argv = ["-r", backend, "-v", "Ascend910B4-1", "Ascend950PR_9599"]
    results = run_script(script(), argv, overrides={"cores": 3})
    assert socs(results) == argv[3:] and [result.chip.cores for result in results] == [3, 3]
    assert socs(run_script(script(), argv, chip="atlas-a3")) == ["Ascend910_9382"] * 2
    assert asc.lib.runtime.current_platform() == "Ascend910B2"


def test_launches_of_a_script_share_l2(script):
    first, second = run_script(script(), ["-v", "Ascend910B1", "Ascend910B1"], cache="cold")
    assert second.cycles < first.cycles


def test_every_platform_is_a_chip():
    config = asc.runtime.config
    for platform in config.Platform:
        arch = config.CompilationArch.C310 if "950" in platform.name else config.CompilationArch.C220
        assert config.platform_to_arch(platform) is arch and npusim.load_chip(platform.value).soc == platform.value
    with pytest.raises(ValueError, match="Unknown backend 'GPU'"):
        config.set_platform("GPU")


def test_launches_on_the_scripts_own_devices_are_reported_in_order(script):
    text = """
        import asc, npusim
        empty = asc.jit(lambda: None)
        empty[1]()
        with npusim.device("atlas-a3"):
            asc.set_platform("Model", "Ascend950PR_9599")
            empty[2]()
        asc.set_platform("Model")
        empty[3]()
        raise SystemExit(0)
    """
    results = run_script(script(text))
    assert [result.cores for result in results] == [1, 2, 3]
    assert socs(results) == ["Ascend910B2", "Ascend910_9382", "Ascend910B1"]


def test_the_command(script, cli):
    report = json.loads(cli("run", script(), "--json", "--", "--count", "20").stdout)
    first = report["findings"][0]
    assert (first["kind"], first["locations"][0]["line"]) == ("dropped-tail", 15)
    assert cli("run", script(), "--strict", "--", "--count", "20").exit_code == 1
    failed = cli("run", script(), "--", "--count", "8192")
    assert failed.exit_code == 1 and "asc.data_copy(local, x_gm, count)" in failed.output
    assert cli("run", script(), "--allow", "out-of-bounds", "--", "--count", "8192").exit_code == 0


def test_with_the_npu_backend_torch_makes_its_tensors_on_the_host(script):
    torch = pytest.importorskip("torch")
    text = """
        import torch
        import asc2

        @asc2.jit
        def double(x):
            x_gm = asc2.global_tensor(x, [8])
            asc2.copy_out(asc2.copy_in(x_gm, [0], [8]) * 2, x_gm, [0])

        asc2.set_platform("NPU")
        double[1](x := torch.ones(8, device="npu:0").to("npu"))
        assert x.cpu().sum() == 16
    """
    assert len(run_script(script(text))) == 1
    with pytest.raises(RuntimeError):
        torch.ones(1, device="npu")


def test_a_missing_script_is_a_file_error(tmp_path):
    with pytest.raises(npusim.FileError, match=r"absent.py"):
        run_script(tmp_path / "absent.py")


def test_vendor_imports():
    names = {}
    with vendor_imports():
        exec(
            "import asc, asc2, asctile as short, asc.lib.host as host\n"
            "from asc.experimental import asctile\n"
            "from asc.experimental.asctile import cast\n"
            "from asc.codegen.errors import CodegenError, UnsupportedSyntaxError\n"
            "from asc.language.core.dtype import float16\n"
            "from asc import Struct, adv\n"
            "class Tiling(Struct): pass",
            names,
        )
    assert [names[name] for name in ("asc", "asc2", "asctile", "short")] == [asc, asc2, asctile, asctile]
    assert names["float16"] is asc.float16 and names["cast"] is asc2.cast
    for call in (names["adv"].Matmul, names["host"].MultiCoreMatmulTiling):
        with pytest.raises(names["CodegenError"], match="npusim does not model asc"):
            call()
    with pytest.raises(ImportError):
        __import__("asc2")


@pytest.mark.parametrize(
    "statements",
    [
        "import asc; found = asc.language.core.struct.Struct is asc.Struct",
        "from asc import language; found = language.basic.common.pop_stack_buffer is ours.pop_stack_buffer",
        "from asc.language.adv.tiling import SoftmaxTiling; found = SoftmaxTiling is ours.adv.SoftmaxTiling",
        "import asc.lib.runtime as rt; found = rt.support.DeviceInfoType.INFO_TYPE_CORE_NUM == 3",
        "from asc.experimental.asctile.runtime import device_count; found = device_count() == 1",
        "from asctile.language.creation import full; found = full is tiles.full",
        "import asc2; found = asc2.profiling is ours.lib.profiling",
        "import pkgutil; found = pkgutil.resolve_name('asc.adv.softmax').__name__ == 'softmax'",
    ],
)
def test_the_vendors_submodules(statements):
    names = {"ours": asc, "tiles": asc2}
    with vendor_imports():
        exec(statements, names)
    assert names["found"]


def test_vendor_imports_can_allow_a_fault_and_leave_the_chip_to_set_platform(monkeypatch):
    @asc.jit
    def past_the_end(x):
        tile = asc.LocalTensorAuto(asc.float32, 64)
        asc.duplicate(tile, 1, 64)
        asc.data_copy(gm(x), tile, 64)

    monkeypatch.setattr(hosts[-1], "chip", None)
    x = np.zeros(5, np.float32)
    with vendor_imports(allow=["out-of-bounds"]), pytest.warns(match="out-of-bounds"):
        asc.set_platform("Model", "Ascend950PR_9599")
        assert past_the_end[1](x).chip.soc == "Ascend950PR_9599" and x.tolist() == [1] * 5
    with pytest.raises(npusim.ProgramError, match="out-of-bounds"):
        past_the_end[1](x)
    with pytest.raises(ValueError, match="out-of-bounds"):
        vendor_imports(allow=["out-of-bound"])


def test_the_profiler_reports_simulated_times():
    @asc.jit
    def empty():
        pass

    profiling = asc.lib.profiling
    profiler = profiling.Profiler(result_path=None)
    with profiler.profile():
        times = [empty[cores]().time_us for cores in (1, 2, 8, 48)]
    tasks = profiler.last_result.tasks
    assert [(task.id, task.name, task.duration) for task in tasks] == [(i, "empty", times[i]) for i in range(4)]
    assert profiling.task_time_median(tasks, name="empty", skip=1) == times[2]


@pytest.mark.parametrize(
    ("ending", "status", "says"),
    [
        ("assert (x == y).all()", 1, "AssertionError"),
        ("raise SystemExit(3)", 3, ""),
        ("raise SystemExit('wrong tail')", 1, "wrong tail"),
        ("copy[1](x, y, 8192)", 1, "error[out-of-bounds]"),
    ],
)
def test_a_script_that_fails_still_shows_the_warnings_that_explain_it(script, cli, ending, status, says):
    path = script(f"{SCRIPT}    {ending}")
    done = cli("run", path, "--", "--count", "20")
    assert done.exit_code == status and says in done.stderr and "warning[dropped-tail]" in done.output
    answer = json.loads(cli("run", path, "--json", "--", "--count", "20").stdout)
    assert answer["error"] and answer["findings"][-1]["kind"] == "dropped-tail"


def test_a_kernels_own_exception_shows_only_the_users_frames(script, cli):
    done = cli("run", script("import asc\nasc.jit(lambda: 1 / 0)[1]()"))
    assert done.stderr.count("File ") == done.stderr.count("script.py") == 2 and "ZeroDivisionError" in done.stderr


PASSING_ON = """
    import numpy as np
    import asc2

    @asc2.jit
    def add_one(x, y, n):
        asc2.copy_out(asc2.copy_in(asc2.global_tensor(x, [n]), [0], [256]) + 1, asc2.global_tensor(y, [n]), [0])

    a, b = np.arange(256, dtype=np.float32), np.zeros(256, np.float32)
"""


@pytest.mark.parametrize(
    ("launches", "added"),
    [
        ("add_one[1](a, a, 256); add_one[1](a[:99], b[:99], 99); add_one[1](a[99:], b[99:], 157)", 3),
        ("add_one[1](a, b, 256); add_one[1](b[9:], b[9:], 247); add_one[1](b[:9], b[:9], 9)", 3),
        ("add_one[1](a, b, 256); asc2.set_platform('Model', 'Ascend950PR_9599')", 2),
    ],
)
def test_an_emitted_trace_passes_bytes_from_launch_to_launch(script, tmp_path, launches, added):
    results = run_script(script(f"{PASSING_ON}    {launches}; add_one[1](b, b, 256)"), cache="cold")
    last = results[-1].program.tensors[0].name
    for _ in range(2):  # and so does the trace of that trace
        write_trace(results, tmp_path / "all.trace")
        again = run_trace(tmp_path / "all.trace", inputs={"x": np.arange(256, dtype=np.float32)})
        assert [each.cycles for each in again.results] == [each.cycles for each in results]
        assert again.tensors[last].array.tolist() == list(range(added, 256 + added))
        results = again.results


def test_a_scripts_threads_use_its_chip_and_its_chdir_moves_no_output(script, cli):
    text = """
        import os, threading, asc
        asc.set_platform("Model", "Ascend950PR_9599")
        os.mkdir("elsewhere"), os.chdir("elsewhere")
        (thread := threading.Thread(target=asc.jit(lambda: asc.set_flag(asc.HardEvent.V_S))[2])).start()
        thread.join()
    """
    here = Path.cwd()
    answer = json.loads(cli("run", script(text), "--json", "--emit", "run.trace").stdout)
    assert [finding["kind"] for finding in answer["findings"]] == ["unpaired-flag"]
    assert (answer["soc"], answer["cores"]) == ("Ascend950PR_9599", 2) and (here / "run.trace").exists()
