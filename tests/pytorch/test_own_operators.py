"""torch_npu's own conversions: their bits, shapes and types, and how they are recorded."""

import json

import numpy as np
import pytest

import npusim
from npusim.numerics import parse_type

torch = pytest.importorskip("torch")


@pytest.fixture
def recording():
    with npusim.record_casts(chip="ascend-950") as recording:
        yield recording


@pytest.fixture
def torch_npu(recording):
    import torch_npu

    return torch_npu


def test_dtype_cast_wraps_as_the_operator_does_and_is_contiguous(recording, torch_npu):
    x = torch.tensor([[300.7, -1.5], [float("inf"), float("nan")]]).npu().t()
    y = torch_npu.npu_dtype_cast(x, torch.int8)
    assert y.tolist() == [[44, -1], [-1, 0]] and y.is_contiguous() and y.is_npu
    (cast,) = recording.on("ascend-950").casts
    assert (cast.src, cast.dst, cast.operator, cast.file) == ("float32", "int8", "npu_dtype_cast", __file__)
    assert cast.moves_us > 0


def test_dtype_cast_holds_its_extra_types_as_bytes(recording, torch_npu):
    x = torch.tensor([[0.5, -6, 1, 3]]).npu()
    packed = torch_npu.npu_dtype_cast(x, torch_npu.float4_e2m1fn_x2)
    assert (packed.dtype, packed.tolist()) == (torch.uint8, [[0xF1, 0x52]])
    assert torch.equal(torch_npu.npu_dtype_cast(packed, torch.float32, torch_npu.float4_e2m1fn_x2), x)
    codes = torch_npu.npu_dtype_cast(x, torch_npu.hifloat8)
    assert torch.equal(torch_npu.npu_dtype_cast(codes, torch.float32, input_dtype=torch_npu.hifloat8), x)
    ints = torch.tensor([-8, -1, 0, 7], dtype=torch.int32).npu()
    assert torch_npu.npu_dtype_cast(ints, torch_npu.int4).tolist() == [0xF8, 0x70]
    assert {cast.shape for cast in recording.on("ascend-950").casts} == {(1, 4), (4,)}
    assert (recording.on("ascend-950").unsupported, recording.on("atlas-a2").unsupported) == (0, 5)
    with pytest.raises(npusim.UsageError, match="multiple of 2"):
        torch_npu.npu_dtype_cast(x[:, :3], torch_npu.float4_e2m1fn_x2)


def test_dtype_cast_has_a_gradient(recording, torch_npu):
    x = torch.ones(4, device="npu", requires_grad=True)
    torch_npu.npu_dtype_cast(x, torch.float16).sum().backward()
    assert x.grad.tolist() == [1, 1, 1, 1]
    assert {(cast.dst, cast.backward) for cast in recording.on().casts} == {("float16", False), ("float32", True)}


def test_an_operation_that_the_chip_lacks_is_recorded_and_the_script_goes_on():
    with npusim.record_casts(chip="310p") as recording:
        import torch_npu

        x = torch.full((2, 64), 3.0, dtype=torch.float16).npu()
        y, scale = torch_npu.npu_dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn)
        assert torch.equal(torch_npu.npu_anti_mx_quant(y, scale, dst_type=torch.float16), x)
    (lacking,), (able,) = recording.on("310p").casts, recording.on("ascend-950").casts
    assert lacking.engine is None and "DynamicMxQuant" in lacking.reason
    assert able.time_us == npusim.estimate("float16", "mxfp8", (2, 64), chip="ascend-950", cache="dirty").time_us


def test_the_stock_dynamic_quant_takes_no_float32(recording, torch_npu):
    y, _ = torch_npu.npu_dynamic_quant(torch.tensor([[127.0, -3]]).npu())
    assert y.tolist() == [[127, -3]]
    assert "takes no float32" in recording.on().casts[0].reason


def test_int4_travels_as_int32(torch_npu):
    x, one = torch.tensor([[-8, -1, 0, 1, 2, 3, 4, 7]], dtype=torch.float16).npu(), torch.ones(1).npu()
    y = torch_npu.npu_quantize(x, one.half(), None, torch.quint4x2, div_mode=False)
    assert (y.dtype, y.tolist()) == (torch.int32, [[0x743210F8]])
    assert torch.equal(torch_npu.npu_anti_quant(y, one), x)


def test_each_expert_smooths_its_own_rows(torch_npu):
    x, smooth = torch.ones(3, 2, dtype=torch.float16).npu(), torch.tensor([[127, 1], [9, 9], [1, 127]]).half().npu()
    y, scale = torch_npu.npu_dynamic_quant(x, smooth_scales=smooth, group_index=torch.tensor([1, 1, 3]).int().npu())
    assert (y.tolist(), scale.tolist()) == ([[127, 1], [1, 127], [1, 127]], [1, 1, 1])


@pytest.mark.parametrize("device", ["npu", "meta"])
@pytest.mark.parametrize(
    ("name", "shape", "options", "outputs"),
    [
        ("dynamic_quant", (2, 3, 16), {}, [("int8", (2, 3, 16)), ("float32", (2, 3))]),
        ("dynamic_quant", (2, 16), {"dst_type": torch.quint4x2}, [("int32", (2, 2)), ("float32", (2,))]),
        (
            "dynamic_quant",
            (2, 16),
            {"quant_mode": "pertensor", "dst_type": 290},
            [("uint8", (2, 16)), ("float32", (1,))],
        ),
        ("dynamic_quant_asymmetric", (2, 16), {}, [("int8", (2, 16)), ("float32", (2,)), ("float32", (2,))]),
        ("dynamic_block_quant", (3, 130), {"dst_type": 292}, [("float8_e4m3fn", (3, 130)), ("float32", (3, 2))]),
        ("dynamic_mx_quant", (4, 70), {}, [("uint8", (4, 35)), ("uint8", (4, 2, 2))]),
        ("dynamic_mx_quant", (70, 4), {"axis": 0}, [("uint8", (70, 2)), ("uint8", (2, 4, 2))]),
    ],
)
def test_the_shapes_and_types_are_torch_npus(recording, torch_npu, device, name, shape, options, outputs):
    results = getattr(torch_npu, f"npu_{name}")(torch.ones(shape, dtype=torch.bfloat16, device=device), **options)
    assert [(each.dtype, each.shape, each.device.type) for each in results] == [
        (getattr(torch, dtype), sizes, device) for dtype, sizes in outputs
    ]
    assert recording.on("ascend-950").count == 1


def as_bytes(tensor):
    """A golden tensor as it lies in memory."""
    dtype, text = parse_type(tensor["dtype"]), tensor["hex"]
    digits = dtype.bits // 4
    codes = np.array([int(text[at : at + digits], 16) for at in range(0, len(text), digits)], f"u{max(1, digits // 2)}")
    return (codes[::2] | codes[1::2] << 4 if dtype.bits == 4 else codes).view(np.uint8)


def golden_call(torch_npu, operator, args, inputs):
    to = {"int4": torch.quint4x2, "hifloat8": 290, "float4_e2m1": 296, "float4_e1m2": 297}.get(args["dst_type"])
    to, x = to or getattr(torch, args["dst_type"]), inputs["x"]
    if operator in ("Quantize", "AscendQuant"):
        return [torch_npu.npu_quantize(x, inputs["scale"], inputs.get("offset"), to, -1, operator == "Quantize")]
    options = {name: value for name, value in args.items() if name != "symmetric"} | {"dst_type": to}
    if operator == "DynamicQuant":
        function = torch_npu.npu_dynamic_quant if args["symmetric"] else torch_npu.npu_dynamic_quant_asymmetric
        return function(x, smooth_scales=inputs.get("smooth_scales"), **options)
    if args["dst_type"] == "hifloat8":
        options["round_mode"] = "round"
    is_mx = operator == "DynamicMxQuant"
    return (torch_npu.npu_dynamic_mx_quant if is_mx else torch_npu.npu_dynamic_block_quant)(x, **options)


def test_the_vendors_golden_cases_are_reproduced(shared, torch_npu):
    document, compared = json.loads((shared / "reference/quantiser_golden.json").read_text()), 0
    for case in document["cases"]:
        operator, args = case["operator"], case["args"]
        tensors = {role: document["tensors"][name] for role, name in case["inputs"].items()}
        has_aclnn_option = args.get("sqrt_mode") or (operator == "AscendQuant" and args["round_mode"] != "round")
        if (
            has_aclnn_option
            or operator == "AntiQuant"
            or (args["dst_type"] == "int4" and tensors["x"]["shape"][-1] % 8)
        ):
            continue
        inputs = {
            role: torch.from_numpy(as_bytes(each)).view(getattr(torch, each["dtype"])).reshape(each["shape"]).npu()
            for role, each in tensors.items()
        }
        results = dict(zip(("y", "scale", "offset"), golden_call(torch_npu, operator, args, inputs), strict=False))
        for name, tensor in (case.get("golden", {}) | case.get("kernel_950", {})).items():
            got = results[name].reshape(-1).view(torch.uint8).numpy()
            view = np.float32 if tensor["dtype"] == "float32" else np.uint8
            np.testing.assert_array_equal(got.view(view), as_bytes(tensor).view(view), f"{case['id']} {name}")
        compared += 1
    assert compared > 100
