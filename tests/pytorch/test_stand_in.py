"""Code that was written for a card, or for CUDA."""

import copy
import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npusim

torch = pytest.importorskip("torch")


@pytest.fixture
def recording():
    with npusim.record_casts() as recording:
        yield recording


def saved_and_loaded(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


def in_default_device():
    with torch.device("npu"):
        return torch.nn.Linear(2, 2).weight


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2).npu(),
        lambda: torch.ones(2).npu(0, non_blocking=True),
        lambda: torch.ones(2).to(0),
        lambda: torch.ones(2).pin_memory().to(torch.device("npu", 0)),
        lambda: torch.tensor([1.0], device="npu:0"),
        lambda: torch.as_tensor(np.ones(2), device=torch.device("npu")),
        lambda: torch.zeros_like(torch.ones(2), device="npu"),
        lambda: torch.randn(2, device="npu", generator=torch.Generator("npu").manual_seed(0)),
        lambda: torch.arange(2, device=torch.ones(2).npu().device),
        lambda: (torch.ones(2, 2).npu() * 2).max(0).values[1:],
        lambda: torch.npu.FloatTensor([1, 2]),
        lambda: torch.nn.Linear(2, 2).npu().weight,
        lambda: copy.deepcopy(torch.nn.Linear(2, 2).to(device="npu", dtype=torch.float16)).weight,
        lambda: saved_and_loaded(torch.ones(2), map_location="npu"),
        lambda: ThreadPoolExecutor(1).submit(torch.ones, 2, device="npu").result(),
        lambda: torch.ones(2).type(torch.npu.HalfTensor),
        lambda: torch.ones(2).type("torch.cuda.FloatTensor"),
        lambda: torch.vmap(torch.sin)(torch.ones(2, 2).npu()),
        lambda: torch.jit.CompilationUnit("def twice(x):\n    return 2 * x\n").twice(torch.ones(2).npu()),
        lambda: torch.ones(2).to(torch.accelerator.current_accelerator()),
        in_default_device,
    ],
)
def test_a_tensor_gets_to_the_card(recording, make):
    x = make()
    assert x.is_npu and not x.is_cpu and x.get_device() == 0
    assert isinstance(x.device, torch.device) and x.device == torch.device("npu:0") and x.device.type == "npu"
    assert repr(pickle.loads(pickle.dumps(x.device))) == "device(type='npu', index=0)"
    assert x.cpu().device == torch.device("cpu") and x.is_npu


def test_a_transfer_copies(recording):
    host = torch.zeros(2)
    on_card = host.npu().add_(1)
    on_card.cpu().add_(1)
    assert (host.tolist(), on_card.tolist(), host.is_npu) == ([0, 0], [1, 1], False)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["npu", "cuda"])
def test_a_training_loop_runs_unedited(recording, name):
    from torch.utils.checkpoint import checkpoint

    backend = getattr(torch, name)
    assert backend.is_available() and backend.device_count() == 1
    backend.set_device(0)
    backend.manual_seed_all(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8), torch.nn.Linear(8, 1)).to(name)
    optimiser, scaler = torch.optim.AdamW(model.parameters(), 0.01), backend.amp.GradScaler(init_scale=8.0)
    x, losses = getattr(torch.randn(4, 8), name)(), []
    start, end = backend.Event(enable_timing=True), backend.Event(enable_timing=True)
    start.record()
    for _ in range(3):
        optimiser.zero_grad()
        with backend.stream(backend.Stream()), backend.amp.autocast():
            loss = torch.nn.functional.mse_loss(checkpoint(model, x, use_reentrant=False), x[:, :1])
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimiser)
        scaler.update()
        losses.append(loss.item())
    end.record()
    backend.synchronize()
    assert losses[-1] < losses[0] and start.elapsed_time(end) > 0 and x.device.type == name
    first_weight = [cast for cast in recording.on().casts if (cast.module, cast.shape) == ("0", (8, 8))]
    # It is converted for the forward pass, again for the recomputation, and its gradient is converted back.
    launches = sorted((cast.dst, cast.backward, cast.count) for cast in first_weight)
    assert launches == [("float16", False, 3), ("float16", True, 3), ("float32", True, 3)]
    assert not any(cast.waste for cast in first_weight) and not recording.notes


def test_a_function_of_the_users_has_its_casts_on_its_own_lines(recording):
    class Twice(torch.autograd.Function):
        @staticmethod
        @torch.npu.amp.custom_fwd(cast_inputs=torch.float32)
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return (2 * gradient).half()

    with torch.autocast("npu"):
        y = Twice.apply(torch.ones(2, dtype=torch.float16, device="npu", requires_grad=True))
    y.sum().backward()
    lines = {cast.line: cast.dst for cast in recording.on().casts if cast.backward and cast.dst == "float16"}
    assert y.dtype == torch.float32 and Twice.backward.__code__.co_firstlineno + 2 in lines


def test_the_profiler_and_the_fused_optimisers_can_stay_in_a_script(recording):
    import torch_npu.profiler
    from torch_npu.optim import NpuFusedSGD

    weight = torch.ones(1, device="npu", requires_grad=True)
    with torch_npu.profiler.profile(activities=[torch_npu.profiler.ProfilerActivity.NPU]) as profiler:
        weight.sum().backward()
        NpuFusedSGD([weight], lr=0.25).step()
        profiler.step()
    assert weight.item() == 0.75


def test_torch_is_left_as_it_was():
    def state():
        holders = torch, torch.Tensor, torch.nn.Module, torch.autocast, torch.amp.GradScaler
        members = [{k: v for k, v in vars(each).items() if not isinstance(v, type(sys))} for each in holders]
        return members, list(sys.meta_path), type(torch.cuda), torch._C._len_torch_function_stack()

    before = state()
    with pytest.raises(ZeroDivisionError), npusim.record_casts():
        import torch_npu.contrib.transfer_to_npu  # noqa: F401

        torch.set_default_device("npu")
        assert torch.ones(1).is_npu
        raise ZeroDivisionError
    assert state() == before
    assert "torch_npu" not in sys.modules and not hasattr(torch, "npu")
    assert torch.ones(1).double().dtype == torch.float64


def test_recordings_nest_and_follow_tensors_that_were_placed_before():
    with npusim.vendor_imports():
        import torch_npu  # noqa: F401

        x = torch.ones(8).npu()
        with npusim.record_casts() as outer:
            x.half()
            with npusim.record_casts() as inner:
                x.int(), torch.ones(8).long()
    assert [cast.dst for cast in inner.on().casts] == ["int32"]
    assert {cast.dst for cast in outer.on().casts} == {"float16", "int32"}
    assert not hasattr(torch, "npu")


def test_an_operator_that_is_not_modelled_can_be_imported_but_not_called(recording):
    from torch_npu import npu_fusion_attention

    with pytest.raises(npusim.UsageError, match="has no npu_fusion_attention"):
        npu_fusion_attention()


def test_a_real_torch_npu_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "torch_npu.py").write_text("IS_REAL = True")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        with npusim.record_casts() as recording:
            import torch_npu

            assert not hasattr(torch, "npu") and not hasattr(torch.Tensor, "npu")
            torch.ones(8).half()
        assert torch_npu.IS_REAL and sys.modules["torch_npu"] is torch_npu and recording.on().count == 1
    finally:
        del sys.modules["torch_npu"]


def test_a_kernel_script_may_import_torch_npu(tmp_path):
    script = tmp_path / "model.py"
    script.write_text("import torch_npu, torch\nprint(torch.ones(2).npu().half().tolist())")
    done = subprocess.run([sys.executable, "-m", "npusim", "run", script, "--json"], capture_output=True, text=True)
    assert done.returncode == 0 and json.loads(done.stdout)["cycles"] == 0
    assert "[1.0, 1.0]" in done.stderr and f"npusim audit {script}" in done.stderr


@pytest.mark.parametrize(("chip", "dtype"), [("310p", "float16"), ("a2", "bfloat16")])
def test_a_cuda_script_that_chooses_by_capability_gets_a_type_that_the_chip_has(chip, dtype):
    with npusim.record_casts(chip=chip) as recording, torch.cuda.nvtx.range("step"):
        major, _ = torch.cuda.get_device_capability()
        assert torch.cuda.get_device_properties(0).major == major
        torch.ones(8, pin_memory=True).cuda().to(torch.bfloat16 if major >= 8 else torch.float16)
    assert [(cast.dst, cast.engine) for cast in recording.on(chip).casts] == [(dtype, "aicore")]


def test_the_operators_are_also_in_torch_ops_while_torch_npu_is_there():
    with npusim.record_casts() as recording:
        import torch_npu  # noqa: F401

        torch.ops.npu.npu_dtype_cast(torch.ones(8).npu(), torch.float16)
    assert recording.on().count == 1 and not hasattr(torch.ops.npu, "npu_dtype_cast")


@pytest.mark.parametrize(("mode", "turned"), [("half", [-3, -4, 1, 2]), ("interleave", [-2, 1, -4, 3])])
def test_a_rotary_embedding_turns_pairs_and_launches_no_cast(recording, mode, turned):
    import torch_npu

    x = torch.tensor([1, 2, 3, 4], dtype=torch.float16, device="npu")
    y = torch_npu.npu_rotary_mul(x, torch.zeros_like(x), torch.ones_like(x), mode)  # by a right angle
    assert y.tolist() == turned and y.is_npu and recording.on().casts == []


def test_a_thread_that_a_recording_cannot_see_is_refused_one_of_its_own():
    def record():
        with npusim.record_casts() as recording:
            torch.ones(8).half()
        return recording.on().count

    with ThreadPoolExecutor(1) as earlier:
        assert earlier.submit(record).result() == 1
        with npusim.record_casts(), ThreadPoolExecutor(1) as later:
            assert later.submit(record).result() == 1
            with pytest.raises(npusim.UsageError, match="Another thread is recording"):
                earlier.submit(record).result()
