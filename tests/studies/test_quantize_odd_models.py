"""Models as they really come: tied heads, experts, damaged weights, and other tools' layouts."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import npusim
from tests.tiny_model import write_llama

W = np.random.default_rng(0).standard_normal((8, 64)).astype(np.float16)
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 64}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_model(tensors, **config):
    Path("model").mkdir()
    save_file(tensors, "model/model.safetensors")
    Path("model/config.json").write_text(json.dumps(config))


@pytest.mark.filterwarnings("ignore")
def test_transformers_leaves_a_tied_head_of_another_name_unquantised():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    original = transformers.BertForMaskedLM(transformers.BertConfig(**SMALL)).eval()
    original.save_pretrained("model")
    npusim.quantize_model("model", "int8", output="small")
    tokens = torch.tensor([[1, 2, 3]])
    expected = original(tokens).logits
    got = transformers.BertForMaskedLM.from_pretrained("small")(tokens).logits
    assert (got - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("scheme", ["int8/row", "int8/group:32", "float8_e4m3fn/row", "mxfp8", "mxfp4"])
@pytest.mark.filterwarnings("ignore")
def test_experts_get_a_warning_exactly_where_transformers_refuses_them(scheme):
    transformers = pytest.importorskip("transformers")
    config = transformers.MixtralConfig(**SMALL, num_key_value_heads=2, num_local_experts=2)
    transformers.MixtralForCausalLM(config).save_pretrained("model")
    findings = npusim.quantize_model("model", scheme, chip="950", output="small").findings
    try:
        how = transformers.CompressedTensorsConfig(dequantize=True)
        transformers.MixtralForCausalLM.from_pretrained("small", quantization_config=how)
        refused = False
    except RuntimeError:
        refused = True
    assert any("does not load experts" in finding.message for finding in findings) == refused


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("to", ["int8", "mxfp4"])
def test_a_tensor_with_a_non_finite_value_gets_a_warning_and_is_the_worst(cli, to, value):
    damaged = W.copy()
    damaged[:, ::32] = value
    write_model({f"{index}.weight": W for index in range(6)} | {"damaged.weight": damaged})
    report = cli("quantize", "model", "--to", to, "--chip", "950").stdout
    assert "warning[non-finite-cast]: In 'damaged.weight'" in report
    assert report.split("SNR dB\n")[1].split("\n")[0].split()[::5] == ["damaged.weight", "NaN"]
    assert "In 'damaged.weight'" in cli("quantize", "model", "--compare", to, "--chip", "950").stdout
    with pytest.raises(npusim.ProgramError, match=r"damaged\.weight"):
        npusim.quantize_model("model", to, chip="950", strict=True, allow=["portability"], output="small")
    assert not Path("small").exists()


def test_compare_passes_on_the_operators_warnings_and_takes_a_trailing_comma(cli):
    write_model({"a.weight": W.astype(np.float32)})
    assert cli("quantize", "model", "--compare", "int8, int4,").stdout.count("refuses float32 input") == 1
    assert "--html draws" in cli("quantize", "model", "--compare", "int8", "--all").stderr
    assert "Name the schemes" in cli("quantize", "model", "--compare", ",").stderr


def test_only_a_plain_cast_is_advised_to_scale(cli):
    np.save("x.npy", np.float16([[100, 0.01, 0.01, 0.01]]))
    assert "npusim quantize" in cli("cast", "x.npy", "--to", "int8").stdout
    report = cli("quantize", "x.npy", "--to", "int8").stdout
    assert "3 became zero" in report and "applies no scale" not in report


@pytest.mark.parametrize("scales_in", [np.float32, np.int64])
def test_the_ascend_formats_static_w8a8_is_read(scales_in):
    products = np.float32([1, 0.25])
    layer = {
        "weight": np.int8([[1, -2], [3, 4]]),
        "deq_scale": products if scales_in is np.float32 else products.view(np.uint32).astype(np.int64),
        "input_scale": np.float32([0.5]),
        "input_offset": np.float32([3]),
        "quant_bias": np.int32([3, -21]),
    }
    write_model({f"a.{leaf}": tensor for leaf, tensor in layer.items()})
    npusim.cast_file("model", "float16", output="y.safetensors")
    assert {name: x.tolist() for name, x in load_file("y.safetensors").items()} == {"a.weight": [[2, -4], [1.5, 2]]}


def test_scales_beside_unsigned_words_are_refused():
    write_model({"a.weight": np.ones((8, 8), np.uint32), "a.scales": W[:, :1].copy()})
    with pytest.raises(npusim.NpusimError, match="would lose the scales"):
        npusim.cast_file("model", "bfloat16")


def test_a_model_whose_scales_are_not_yet_applied_keeps_their_description():
    description = {"quant_method": "compressed-tensors", "quantization_status": "frozen"}
    write_model({"a.weight": W, "a.weight_scale": W[:, :1].copy()}, quantization_config=description)
    npusim.cast_file("model", "bfloat16", output="back")
    assert json.loads(Path("back/config.json").read_text())["quantization_config"] == description
    with pytest.raises(npusim.UsageError, match=r"has a tensor 'a\.weight_scale' already"):
        npusim.quantize_model("model", "int8", output="small")


def test_a_single_number_reads_back():
    np.save("x.npy", np.float16(127))
    npusim.quantize_model("x.npy", "int8", output="small")
    npusim.cast_file("small", "float16", output="y.npy")
    assert np.load("y.npy").tolist() == 127


def test_one_file_of_a_folder_warns_that_the_configuration_is_left_behind():
    write_model({"a.weight": W})
    (finding,) = npusim.quantize_model("model/model.safetensors", "int8", output="small").findings
    assert "Name the model's folder" in finding.message


def test_a_casts_timeline_does_not_replace_a_file_of_the_model(cli):
    write_llama(Path("model"))
    index = "model/model.safetensors.index.json"
    assert "would replace the input" in cli("cast", "model", "--to", "float16", "--timeline", index).stderr
    assert "would replace the input" in cli("cast", index, "--to", "float16", "--html", "model/config.json").stderr


@pytest.mark.parametrize(("to", "word"), [("mxfp4", np.uint8), ("int4", np.int32)])
def test_explain_takes_four_bit_dumps_packed_as_torch_npu_returns_them(cli, to, word):
    result = npusim.quantize(W, to, chip="950")
    nibbles = result.output.view(np.uint8) & 15
    np.save("x.npy", W)
    np.save("y.npy", (nibbles[:, 0::2] | nibbles[:, 1::2] << 4).view(word))
    np.save("scale.npy", result.scale.view(np.uint8) if to == "mxfp4" else result.scale)
    assert f"Matches {to}" in cli("explain", "x.npy", "y.npy", "--to", to, "--scale", "scale.npy").stdout
