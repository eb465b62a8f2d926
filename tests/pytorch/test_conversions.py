"""Explicit conversions: which launch a Cast, and with which copies around it."""

import numpy as np
import pytest

import npusim

torch = pytest.importorskip("torch")

NARROWING = [("float32", "float16", (4, 8))]


def npu(*shape, dtype=torch.float32, **options):
    return torch.ones(shape or (4, 8), dtype=dtype, device="npu", **options)


def only_cast(function, chip="atlas-a2"):
    with npusim.record_casts() as recording:
        function()
    (cast,) = recording.on(chip).casts
    return cast


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.to(torch.float16),
        lambda x: x.half(),
        lambda x: x.type(torch.float16),
        lambda x: x.type_as(npu(1, dtype=torch.float16)),
        lambda x: x.to(npu(1, dtype=torch.float16)),
        lambda x: x.to("npu", torch.float16),
        lambda x: x.to(device=x.device, dtype=torch.float16),
        lambda x: npu(dtype=torch.float16).copy_(x),
    ],
)
def test_every_spelling_is_one_cast(casts_of, convert, mode):
    assert casts_of(mode()(lambda: convert(npu()))) == NARROWING


def test_a_gradient_is_cast_back_and_belongs_to_the_forward_line():
    with npusim.record_casts() as recording:
        y = npu(requires_grad=True).half()
        y.backward(npu(dtype=torch.float16))
    forward, backward = sorted(recording.on().casts, key=lambda cast: cast.order)
    assert (backward.src, backward.dst, backward.backward, forward.backward) == ("float16", "float32", True, False)
    assert (backward.file, backward.line) == (__file__, forward.line)


def test_equal_types_and_empty_tensors_launch_nothing(casts_of):
    def run():
        x = npu()
        assert x.float() is x and x.npu() is x and x.to("npu:0") is x
        x.to(torch.float32, copy=True), npu().copy_(x), npu(0, 8).half(), x.view(torch.int32), repr(x)
        npu(0, 8, dtype=torch.float16).copy_(npu(1, 8))

    assert casts_of(run) == []


def test_copy_casts_the_source_at_its_own_size_and_then_broadcasts():
    cast = only_cast(lambda: npu(512, 256, dtype=torch.float16).copy_(npu(256)))
    assert cast.shape == (256,) and cast.moves_us > 0


@pytest.mark.parametrize(
    ("run", "copies"),
    [
        (lambda: npu(256, 256).half(), 0),
        (lambda: npu(256, 512)[:, :256].half(), 1),
        (lambda: npu(1, 256).expand(256, 256).half(), 1),
        (lambda: npu(256, 512, dtype=torch.float16)[:, :256].copy_(npu(256, 256)), 1),
        (lambda: npu(256, 256).t().half(), 2),
    ],
)
def test_a_strided_tensor_costs_a_gather_or_a_scatter(run, copies):
    cast = only_cast(run)
    assert cast.shape == (256, 256)
    assert [cast.cast.source.is_contiguous, cast.cast.target.is_contiguous].count(False) == copies
    alone = npusim.estimate("float32", "float16", (256, 256), cache="warm")
    assert cast.time_us - cast.moves_us == pytest.approx(alone.time_us)
    assert cast.moves_us >= copies * npusim.load_chip("atlas-a2").launch_ns / 1000
    assert (cast.moves_us > 0) == (copies > 0)


UPLOADS = [
    lambda **options: torch.ones(4, 8).to("npu", torch.float16, **options),
    lambda **options: npu(dtype=torch.float16).copy_(torch.ones(4, 8), **options),
    lambda **options: torch.ones(4, 8).to(npu(dtype=torch.float16), **options),
]
DOWNLOADS = [
    lambda **options: npu().to("cpu", torch.float16, **options),
    lambda **options: torch.ones(4, 8, dtype=torch.float16).copy_(npu(), **options),
]


@pytest.mark.parametrize("transfer", UPLOADS + DOWNLOADS)
def test_a_transfer_converts_on_the_host_unless_it_does_not_block(casts_of, transfer):
    assert casts_of(transfer) == []
    assert casts_of(lambda: transfer(non_blocking=True)) == NARROWING


def test_assigning_to_a_slice_is_a_copy(casts_of):
    assert casts_of(lambda: npu(dtype=torch.float16).__setitem__(slice(None), npu())) == NARROWING
    assert casts_of(lambda: npu(dtype=torch.float16).__setitem__(slice(None), torch.ones(4, 8))) == []


def test_the_gradient_of_an_upload_is_converted_on_the_host_too(casts_of):
    x = torch.ones(4, 8, requires_grad=True)
    assert casts_of(lambda: x.to("npu", torch.float16).sum().backward()) == []
    assert x.grad.dtype == torch.float32


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.complex32])
@pytest.mark.parametrize(("chip", "count"), [("atlas-a2", 0), ("atlas-a3", 0), ("ascend-950", 0), ("310p", 1)])
def test_some_chips_convert_float8_and_complex32_on_the_host_in_any_transfer(casts_of, dtype, chip, count):
    assert len(casts_of(lambda: torch.ones(8).to("npu", dtype, non_blocking=True), chip)) == count


def test_host_tensors_count_only_if_no_tensor_is_on_a_card(casts_of):
    assert casts_of(lambda: torch.ones(4, 8).half()) == NARROWING
    assert casts_of(lambda: torch.ones(4, 8).half().npu().cpu().float()) == []


@pytest.mark.parametrize("make", [npu, lambda dtype: torch.ones(4, 8, dtype=dtype)], ids=["card", "cpu"])
def test_double_gives_float32_with_one_warning(casts_of, make):
    def run():
        x = make(dtype=torch.float32)
        assert x.double().dtype == torch.float32 and x.double().data_ptr() != x.data_ptr()
        assert make(dtype=torch.float16).to(torch.float64).dtype == torch.float32

    with pytest.warns(UserWarning, match="give float32") as caught:
        assert casts_of(run) == [("float16", "float32", (4, 8))]
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    "widen",
    [
        lambda x: x.to("npu", torch.float64),
        lambda x: x.to(npu(dtype=torch.float64)),
        lambda x: x.type_as(npu(dtype=torch.float64)),
        lambda x: npu(dtype=torch.float64).copy_(x),
    ],
)
def test_the_forms_with_a_device_keep_float64_on_the_ai_cpu(widen):
    cast = only_cast(lambda: widen(npu()))
    assert (cast.dst, cast.engine) == ("float64", "aicpu")
    assert "Use float32 for float64" in cast.advice


def test_an_upload_keeps_float64(casts_of):
    def run():
        assert torch.npu.is_available()
        assert torch.ones(8).double().npu().dtype == torch.float64

    assert casts_of(run) == []


@pytest.mark.parametrize(
    "make",
    [
        lambda data: torch.tensor(data, dtype=torch.float32, device="npu"),
        lambda data: torch.as_tensor(data, dtype=torch.float32, device="npu"),
        lambda data: torch.tensor(data=data, dtype=torch.float32),
        lambda data: npu().new_tensor(data),
        lambda data: torch.npu.FloatTensor(data),
        lambda data: torch.FloatTensor(data),
    ],
)
def test_an_array_is_converted_on_the_host_when_a_tensor_is_made_of_it(casts_of, make):
    assert casts_of(lambda: make(np.ones((4, 8))).half()) == NARROWING


def test_a_tensor_that_shares_an_arrays_memory_is_converted_like_any_other(casts_of):
    assert casts_of(lambda: torch.from_numpy(np.ones((4, 8), np.float32)).half()) == NARROWING


def test_a_tensor_made_of_one_on_the_card_is_converted_there(casts_of):
    assert casts_of(lambda: torch.as_tensor(npu(), dtype=torch.float16)) == NARROWING
