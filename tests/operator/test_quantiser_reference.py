"""The quantisers against the vendor's CPU models and printed examples."""

import json

import numpy as np
import pytest

import npusim
from npusim.numerics import parse_type, typed

SCALES = {"pertoken": "row", "pertensor": "tensor", "perchannel": "column"}


def from_hex(tensor):
    dtype, text = parse_type(tensor["dtype"]), tensor["hex"]
    digits = dtype.bits // 4
    codes = np.array([int(text[at : at + digits], 16) for at in range(0, len(text), digits)], dtype.storage)
    return npusim.codes(codes.reshape(tensor["shape"]), dtype)


def from_values(tensor):
    return npusim.codes(npusim.convert(np.array(tensor["values"], np.float64), tensor["dtype"]), tensor["dtype"])


def run(operator, args, inputs, chip):
    x, to = inputs["x"], args["dst_type"]
    given = {"offset": inputs.get("offset"), "sqrt_mode": args.get("sqrt_mode"), "chip": chip, "checked": True}
    if operator == "AntiQuant":
        return npusim.anti_quantize(x, inputs["scale"], to, **given)
    if operator == "Quantize":
        options = {"scale": inputs["scale"], "axis": args["axis"]}
    elif operator == "AscendQuant":
        mode = args.get("round_mode", "round")  # the operator's "round" is the type's usual mode
        options = {"scale": inputs["scale"], "multiply": True, "mode": None if mode == "round" else mode}
    elif operator == "DynamicQuant":
        smooth = inputs.get("smooth_scales")
        options = {"scale": SCALES[args["quant_mode"]], "symmetric": args["symmetric"], "smooth": smooth}
    elif operator == "DynamicBlockQuant":
        options = {"scale": f"block:{args['row_block_size']}x{args['col_block_size']}", "min_scale": args["min_scale"]}
    else:
        options = {"scale": f"mx:{args['block_size']}", "mode": args["round_mode"], "algorithm": args["scale_alg"]}
        options |= {name: args[name] for name in ("axis", "dst_type_max", "max_low_bound") if name in args}
    return npusim.quantize(x, to, **given, **options)


def paired(codes, axis):
    """MX scales as the operator lays them out: in pairs along a new last axis."""
    axis %= codes.ndim
    codes = np.pad(codes, [(0, length % 2 if at == axis else 0) for at, length in enumerate(codes.shape)])
    return np.moveaxis(codes.reshape(*codes.shape[:axis], -1, 2, *codes.shape[axis + 1 :]), axis + 1, -1)


def codes_of(tensor):
    codes = tensor.flat_codes().reshape(tensor.shape).copy()
    if tensor.dtype.name == "float32":
        codes[np.isnan(codes.view(np.float32))] = 0x7FFFFFFF
    return codes


@pytest.mark.parametrize("chip", ["ascend-950", "atlas-a2"])
def test_the_golden_cases_are_reproduced_bit_for_bit(shared, chip):
    document = json.loads((shared / "reference/quantiser_golden.json").read_text())
    compared = 0
    for case in document["cases"]:
        expected = (
            case.get("golden", {}) | case.get("kernel_950", {}) if chip == "ascend-950" else case.get("kernel_a2")
        )
        if not expected:
            continue
        inputs = {role: from_hex(document["tensors"][name]) for role, name in case["inputs"].items()}
        result = run(case["operator"], case["args"], inputs, chip)
        for name, tensor in expected.items():
            got = codes_of(typed(getattr(result, "output" if name == "y" else name), tensor["dtype"]))
            if name == "scale" and case["operator"] == "DynamicMxQuant":
                got = paired(got, case["args"]["axis"])
            assert got.tolist() == codes_of(from_hex(tensor)).tolist(), (case["id"], name)
        compared += 1
    assert compared == (139 if chip == "ascend-950" else sum("kernel_a2" in case for case in document["cases"]))


@pytest.mark.parametrize("chip", ["ascend-950", "atlas-a2"])
def test_the_printed_examples_are_reproduced(shared, chip):
    examples = json.loads((shared / "reference/quantiser_vectors.json").read_text())["examples"]
    quantisers = [each for each in examples if "Quant" in each["operator"]]
    assert len(quantisers) == 7
    for example in quantisers:
        outputs, tensors = example["outputs"], example["inputs"]
        if tensors["x"]["values"] is None:  # not printed, so rebuilt from the outputs
            tensors["x"]["values"] = np.multiply(outputs["y"]["values"], outputs["scale"]["values"])
        inputs = {name: from_values(tensor) for name, tensor in tensors.items()}
        result = run(example["operator"], example["args"], inputs, chip)
        assert result.output.tolist() == outputs["y"]["values"]
        if "scale" in outputs:
            np.testing.assert_allclose(result.scale, outputs["scale"]["values"], atol=5.1e-5)
