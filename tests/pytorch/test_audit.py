"""What a recording says about a chip, and the command that shows it."""

import json
import textwrap
from pathlib import Path

import pytest

import npusim

torch = pytest.importorskip("torch")


class Model(torch.nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(width, width, bias=False) for _ in range(2)))

    def forward(self, x):
        return self.layers(x).float()


def test_a_cast_names_its_module_and_the_users_line():
    model = Model()
    with npusim.record_casts() as recording, torch.autocast("npu"):
        model(torch.ones(2, 64))
    audit = recording.on("atlas-a2")
    assert sorted((cast.module, cast.shape, cast.weight) for cast in audit.casts) == [
        ("Model", (2, 64), False),
        ("layers.0", (2, 64), False),
        ("layers.0", (64, 64), True),
        ("layers.1", (64, 64), True),
    ]
    assert {(cast.file, cast.line) for cast in audit.casts} == {(__file__, Model.forward.__code__.co_firstlineno + 1)}
    assert audit.time_us == pytest.approx(sum(cast["time_us"] for cast in audit.to_dict()["casts"]))


def test_the_verdict_counts_what_a_chip_lacks_and_what_falls_to_the_ai_cpu():
    with npusim.record_casts() as recording:
        for _ in range(3):
            torch.ones(8).bfloat16(), torch.arange(8).float()
        torch.ones(8).to(torch.float8_e4m3fnuz)
    old, new = recording.on("310p"), recording.on("ascend-950")
    assert (old.runs, old.count, old.on_aicpu, old.unsupported) == (False, 7, 3, 4)
    assert (new.runs, new.count, new.on_aicpu, new.unsupported) == (False, 7, 0, 1)
    assert "Use float16 for bfloat16" in old.casts[0].advice and "No chip" in new.casts[0].reason


@pytest.mark.parametrize(("between", "state"), [(0, "warm"), (2**18, "warm"), (2**28, "dirty")])
def test_the_operations_since_its_input_was_written_decide_what_l2_holds(between, state):
    with npusim.record_casts() as recording:
        x = torch.ones(2**20, device="meta")
        torch.ones(between, device="meta")
        x.half()
    assert recording.on().time_us == npusim.estimate("float32", "float16", 2**20, cache=state).time_us


def test_memory_that_is_handed_out_again_pushes_nothing_out_of_l2():
    with npusim.record_casts() as recording:
        x = torch.ones(2**20, device="meta")
        for _ in range(100):
            torch.ones(2**20, device="meta")
        x.half()
    assert recording.on().casts[0].warmth == 1


def waste_of(function):
    with npusim.record_casts() as recording:
        function()
    return [(cast.waste, cast.dst, cast.wasted, cast.count) for cast in recording.on().casts if cast.waste]


def test_a_round_trip_is_waste_unless_the_values_change_on_the_way():
    assert waste_of(lambda: torch.ones(2, 4).half().view(8).float()) == [("round-trip", "float32", 1, 1)]
    assert waste_of(lambda: torch.ones(8).half().mul_(2).float()) == []
    assert waste_of(lambda: (torch.ones(8).half() * 2).float()) == []


def test_converting_an_unchanged_tensor_again_is_waste():
    layer, x = torch.nn.Linear(8, 8, bias=False), torch.ones(8, dtype=torch.float16)

    def steps(update):
        for _ in range(4):
            with torch.no_grad(), torch.autocast("npu"):
                layer(x)
                update()

    assert waste_of(lambda: steps(lambda: None)) == [("weight", "float16", 3, 4)]
    assert waste_of(lambda: steps(lambda: layer.weight.data.mul_(0.5))) == []
    assert waste_of(lambda: [x.float() for _ in range(2)]) == [("repeat", "float32", 1, 2)]


def test_a_meta_model_has_the_casts_of_a_real_one(casts_of):
    def step(device):
        with torch.device(device):
            model = Model().npu()
        with torch.autocast("npu"):
            loss = model(torch.ones(2, 64).npu()).sum()
        loss.backward()
        return loss.item(), loss.detach().cpu().numpy()

    assert casts_of(lambda: step("meta")) == casts_of(lambda: step("cpu")) != []


def test_small_integer_tensors_keep_their_values_on_the_meta_device():
    with npusim.record_casts() as recording:
        positions = torch.arange(6, device="meta")
        positions[::2] += torch.tensor([10, 20, 30])
        assert positions[positions > 4].tolist() == [10, 22, 34, 5] and not recording.notes
        assert torch.ones(3, device="meta").sum().item() == 0
    assert ["read as 0" in note for note in recording.notes] == [True]


def test_data_is_checked_on_request():
    x = torch.tensor([1.0, 7e4, -7e4, 1e-9, 0.0, float("nan")])
    with npusim.record_casts(check_data=True) as recording:
        x.half(), x.to(torch.float8_e4m3fn), x.to(torch.int16), x.bfloat16()
    found = {cast.dst: tuple(cast.damage) for cast in recording.on().casts}
    assert found == {  # elements, overflowed, became NaN, became zero, not finite before
        "float16": (6, 2, 0, 1, 1),
        "float8_e4m3fn": (6, 2, 2, 1, 1),
        "int16": (6, 2, 0, 0, 1),
        "bfloat16": (6, 0, 0, 0, 1),
    }


@pytest.fixture
def audit(cli):
    def run(source, *options):
        Path("model.py").write_text("import torch\n" + textwrap.dedent(source).lstrip("\n"))
        return cli("audit", "model.py", *options)

    return run


def test_the_status_is_1_only_for_a_chip_that_was_named(audit):
    script = "print('hello'); torch.ones(8, 8).bfloat16()"
    assert [audit(script, *options).exit_code for options in ([], ["--chip", "950"], ["--chip", "310p"])] == [0, 0, 1]
    lines = audit(script, "--chip", "310p", "--chip", "a2").stdout.splitlines()
    assert lines[2].split() == ["atlas-inference", "does", "not", "run", "1", "0", "1", "-"]
    assert lines[3].split()[:5] == ["atlas-a2", "runs", "1", "0", "0"]


def test_json_is_all_that_goes_to_standard_output(audit):
    done = audit(
        "import sys; print('hello'); torch.ones(int(sys.argv[1])).bfloat16()", "--chip=310p", "--json", "--", 5
    )
    (chip,) = json.loads(done.stdout)["chips"]
    expected = {"src": "float32", "dst": "bfloat16", "shape": [5], "count": 1, "file": "model.py", "line": 2}
    expected |= {"module": "", "time_us": 0, "engine": None}
    assert (chip["chip"], chip["time_us"]) == ("atlas-inference", 0) and chip["casts"][0].items() >= expected.items()
    assert "hello" in done.stderr


def test_a_script_that_fails_shows_its_traceback_and_its_casts_so_far(audit):
    done = audit("torch.ones(8).half()\ntorch.ones(2) @ torch.ones(3)", "--chip", "a2")
    assert done.exit_code == 1 and 'File "model.py", line 3' in done.stderr and "RuntimeError" in done.stderr
    assert "npusim/" not in done.stderr and "float32 to float16" in done.stdout and "runs so far" in done.stdout
    assert "error" in json.loads(audit("raise SystemExit(3)", "--json").stdout)


def test_the_data_check_leads_with_the_layer_where_float16_breaks(audit):
    script = """
    layers = torch.nn.Sequential(*(torch.nn.Linear(4, 4, bias=False) for _ in range(4)))
    layers[0].weight.data.fill_(1e-9)[0] = 1
    layers[2].weight.data.fill_(1e5)
    with torch.autocast("npu"):
        layers(torch.ones(4)).float()
    """
    lines = audit(script, "--chip", "a2", "--check-data").stdout.splitlines()
    first = lines[next(at for at, line in enumerate(lines) if line.startswith("Overflowed")) + 1].split()
    assert (first[0], first[-1]) == ("16", "2")


def test_an_overflow_inside_a_product_is_noted(audit):
    done = audit("x = torch.full((4, 4), 300.0).half()\nx @ x", "--chip", "a2", "--check-data")
    assert "model.py:3: A float16 matrix product" in done.stdout and "No cast overflowed" in done.stdout


def test_the_page_keeps_the_users_text_as_text(audit):
    done = audit("torch.ones(8).half().float()  # <script>", "--chip", "a2", "--chip", "950", "--html", "audit.html")
    page = Path("audit.html").read_text()
    assert done.exit_code == 0 and "&lt;script&gt;" in page and "<script>" not in page
    assert "Waste on atlas-a2" in page and "Costliest on ascend-950pr, by line" in page
    assert audit("", "--html", "model.py").exit_code == 2


def test_a_compiled_model_runs_eagerly(audit):
    done = audit("torch.compile(lambda x: x.half(), mode='max-autotune')(torch.ones(8))", "--chip", "a2")
    assert "float32 to float16" in done.stdout and "torch.compile was skipped" in done.stdout


@pytest.mark.parametrize(("step", "words"), [("x += x", "addition"), ("x * 2", "multiplication"), ("x.sum()", "sum")])
def test_an_overflow_in_float16_arithmetic_is_noted_above_the_tables(audit, step, words):
    script = f"x = torch.full((4,), 6e4).half()\nx + float('inf')\n{step}"
    lines = audit(script, "--chip", "a2", "--check-data").stdout.splitlines()
    (at,) = [at for at, line in enumerate(lines) if "overflowed by itself" in line]
    assert lines[at].startswith(f"model.py:4: A float16 {words} ")
    assert at < lines.index("Costliest on atlas-a2, by line")


def test_ctrl_c_stops_the_script_and_reports_its_casts_so_far(audit):
    done = audit("torch.ones(8).half()\nraise KeyboardInterrupt", "--chip", "a2")
    assert done.exit_code == 130 and "was interrupted" in done.stderr
    assert "runs so far" in done.stdout and "float32 to float16" in done.stdout


def test_what_stops_any_chip_comes_before_what_is_only_slow(audit):
    done = audit("torch.ones(8, dtype=torch.float64).float().bfloat16()", "--chip", "a2", "--chip", "310p")
    assert done.stdout.index("Unsupported on atlas-inference") < done.stdout.index("On the AI CPU of atlas-a2")


def test_only_the_numbers_that_differ_become_a_star_in_a_modules_name(audit):
    script = """
    block = lambda: torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(4, 4))
    model = torch.nn.Sequential()
    model.layers = torch.nn.Sequential(block(), block())
    with torch.autocast("npu"):
        model(torch.ones(4))
    """
    assert "layers.*.1 " in audit(script, "--chip", "a2").stdout


@pytest.mark.parametrize(
    ("chip", "slow", "words", "advised"),
    [
        ("a2", lambda x: x.npu().float(), "float32 on the host", lambda x: x.float().npu()),
        ("310p", lambda x: (x > 0).sum(), "dtype=torch.int32", lambda x: (x > 0).sum(dtype=torch.int32)),
    ],
)
def test_following_the_advice_keeps_a_cast_off_the_ai_cpu(chip, slow, words, advised):
    x = torch.ones(8, dtype=torch.float64)
    with npusim.record_casts() as before:
        slow(x)
    with npusim.record_casts() as after:
        advised(x)
    (cast,) = [cast for cast in before.on(chip).casts if cast.engine == "aicpu"]
    assert words in cast.advice and after.on(chip).runs and after.on(chip).on_aicpu == 0


def test_integers_that_are_written_out_keep_their_values_on_the_meta_device():
    with npusim.record_casts() as recording:
        with torch.device("meta"):
            mask = torch.tensor([0, 1, 1])
        assert mask.is_meta and (mask * torch.tensor([4, 5, 6], device="meta")).tolist() == [0, 5, 6]
    assert not recording.notes


@pytest.mark.parametrize(("between", "icache"), [(0, "warm"), (2, "warm"), (3, "cold")])
def test_a_cast_finds_its_code_cached_if_it_was_among_the_last_three_kernels(between, icache):
    with npusim.record_casts() as recording:
        x = torch.ones(2**18) + 1
        x.half()
        for _ in range(between):
            x = x + 1
        x.half()
    second = max(recording.on().casts, key=lambda cast: cast.line)
    assert second.time_us == npusim.estimate("float32", "float16", 2**18, cache="warm", icache=icache).time_us
