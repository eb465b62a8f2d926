"""Whole models: which tensors are quantised, the folders that are written, and reading them back."""

import errno
import json
import sys
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import npusim
from npusim.files import Entry, open_tensors, safetensor, write_tensors
from npusim.studies.models.formats import FORMATS
from tests.tiny_model import write_llama

Q_PROJ = "model.layers.0.self_attn.q_proj.weight"
SIZES = {"group": ":64", "block": ":128x128"}
LAYOUTS = [(name, scheme + SIZES.get(scheme.split("/")[1], "")) for name in FORMATS for scheme in FORMATS[name].schemes]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_llama(tmp_path / "model")


def stored(folder):
    tensors = {}
    for path in Path(folder).glob("*.safetensors"):
        with open_tensors(path) as file:
            tensors |= {entry.name: file.read(entry.name).array for entry in file.entries}
    return tensors


def expected_weights(tensors, scheme):
    return {
        name: npusim.quantize(x, scheme, chip="950").dequantize() if "_proj" in name else x.astype(np.float32)
        for name, x in tensors.items()
    }


@pytest.mark.parametrize(("format", "scheme"), LAYOUTS)
def test_each_folder_reads_back_as_the_dequantised_weights(model, format, scheme):
    npusim.quantize_model("model", scheme, chip="950", output="small", format=format)
    assert len(npusim.cast_file("small", "float32", output="back").dequantised) == 14
    back, expected = stored("back"), expected_weights(model, scheme)
    assert back.keys() == expected.keys() and all(np.array_equal(back[name], expected[name]) for name in back)
    config = json.loads(Path("back/config.json").read_text())
    assert "quantization_config" not in config and config["dtype"] == "float32"
    assert Path("back/tokenizer_config.json").exists() and not Path("back/quant_model_description.json").exists()


@pytest.mark.parametrize(
    ("format", "scheme", "inner"),
    [
        *((*each, 256) for each in LAYOUTS if each[0] != "ascend"),
        ("compressed-tensors", "float8_e4m3fn/block:128x128", 192),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_transformers_loads_the_weights_that_we_dequantise(tmp_path, format, scheme, inner):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    pytest.importorskip("compressed_tensors")
    tensors = write_llama(tmp_path / "model", inner=inner)
    npusim.quantize_model(tmp_path / "model", scheme, chip="950", output=tmp_path / "small", format=format)
    how = transformers.FineGrainedFP8Config if format == "fp8" else transformers.CompressedTensorsConfig
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "small", dtype=torch.float32, quantization_config=how(dequantize=True)
    )
    weights = loaded.state_dict()
    for name, expected in expected_weights(tensors, scheme).items():
        assert np.array_equal(weights[name].float().numpy(), expected), name
    assert torch.isfinite(loaded(torch.tensor([[1, 2, 3]])).logits).all()


def test_the_stored_bytes_are_those_that_the_formats_describe(tmp_path):
    save_file({"a.weight": np.array([[-7, -1, 0, 1, 2, 3, 4, 7]], np.float16)}, tmp_path / "m.safetensors")
    npusim.quantize_model(tmp_path / "m.safetensors", "int4", output=tmp_path / "packed")
    packed = load_file(tmp_path / "packed/model.safetensors")
    assert packed["a.weight_packed"].view(np.uint32).tolist() == [[0xFCBA9871]]
    assert packed["a.weight_shape"].tolist() == [1, 8] and packed["a.weight_scale"].shape == (1, 1)

    save_file(
        {"a.weight": np.array([[0.5, -6, 1, 3]], np.float16), "a.bias": np.ones(1, np.float16)},
        tmp_path / "n.safetensors",
    )
    npusim.quantize_model(tmp_path / "n.safetensors", "mxfp4", chip="950", output=tmp_path / "mx", format="ascend")
    mx = load_file(tmp_path / "mx/quant_model_weights.safetensors")
    assert (mx["a.weight"].tolist(), mx["a.weight_scale"].tolist()) == ([[0xF1, 0x52]], [[127]])
    assert mx["a.bias"].dtype == np.float32
    labels = json.loads((tmp_path / "mx/quant_model_description.json").read_text())
    assert [labels[name] for name in ("a.weight", "a.weight_scale", "a.bias", "group_size")] == [
        "W4A4_MXFP4",
        "W4A4_MXFP4",
        "FLOAT",
        32,
    ]


def test_the_index_lists_every_tensor_and_its_bytes(model):
    npusim.quantize_model("model/model.safetensors.index.json", "int8", output="small")
    index, tensors = json.loads(Path("small/model.safetensors.index.json").read_text()), stored("small")
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in tensors.values())
    assert index["weight_map"].keys() == tensors.keys()
    with safe_open(Path("small", index["weight_map"][Q_PROJ]), "numpy") as file:
        assert file.metadata() == {"format": "pt"} and file.get_tensor(Q_PROJ).dtype == np.int8


@pytest.mark.parametrize(
    ("patterns", "count"),
    [
        ({}, 14),
        ({"exclude": ["*.mlp.*"]}, 8),
        ({"include": ["*embed_tokens"]}, 15),
        ({"exclude": ["*"], "include": ["*q_proj*"]}, 2),
        ({"include": ["*norm*"], "exclude": ["*layernorm*"]}, 15),
    ],
)
def test_patterns_change_which_tensors_are_quantised(model, patterns, count):
    assert len(npusim.quantize_model("model", "int8", **patterns).results) == count


def test_gpt2s_transposed_layers_get_a_scale_for_each_output_channel(tmp_path):
    x = (np.random.default_rng(0).standard_normal((16, 48)) * np.logspace(-2, 2, 48)).astype(np.float16)
    tensors = {
        "h.0.attn.c_attn.weight": x,
        "h.0.attn.c_proj.weight": x[:, :16].copy(),
        "wte.weight": x,
        "lm_head.weight": x,
    }
    save_file(tensors, tmp_path / "gpt2.safetensors")
    for to in ("int8", "int4"):
        outcome = npusim.quantize_model(tmp_path / "gpt2.safetensors", to, output=tmp_path / to)
        assert len(outcome.results) == 2
        assert ("dequantize=True" if to == "int8" else "only in 8 bits") in outcome.findings[-1].message
        npusim.cast_file(tmp_path / to, "float32", output=tmp_path / "back.safetensors")
        back = load_file(tmp_path / "back.safetensors")
        for name in outcome.results:
            assert np.array_equal(back[name], npusim.quantize(tensors[name].T, to).dequantize().T)


@pytest.mark.filterwarnings("ignore")
def test_transformers_loads_a_quantised_gpt2(tmp_path):
    transformers = pytest.importorskip("transformers")
    original = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=64))
    original.save_pretrained(tmp_path / "model")
    names = npusim.quantize_model(tmp_path / "model", "int8", output=tmp_path / "small").results
    how = transformers.CompressedTensorsConfig(dequantize=True)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "small", quantization_config=how)
    assert len(names) == 4
    for name in names:
        expected = npusim.quantize(original.state_dict()[name].T, "int8").dequantize().T
        assert np.array_equal(loaded.state_dict()[name].numpy(), expected)


def test_processes_and_dask_write_the_same_folder(model, cli):
    distributed = pytest.importorskip("distributed")
    cli("quantize", "model", "--to", "int8", "-o", "here")
    assert cli("quantize", "model", "--to", "int8", "-o", "processes", "--jobs", 2).exit_code == 0
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert (
            cli("quantize", "model", "--to", "int8", "-o", "dask", "--scheduler", cluster.scheduler_address).exit_code
            == 0
        )
    folders = [
        {path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("here", "processes", "dask")
    ]
    assert folders[0] == folders[1] == folders[2]


def test_the_report_fits_a_screen_and_all_lists_every_tensor(model, cli):
    short, long = (cli("quantize", "model", "--to", "int8", *more).stdout for more in ((), ("--all",)))
    assert len(short.splitlines()) <= 20 and (short.count("_proj"), long.count("_proj")) == (5, 14)
    assert "does not specify its last bit" in short
    answer = json.loads(cli("quantize", "model", "--to", "int8", "--json").stdout)
    assert answer["time_us"] == pytest.approx(sum(launch["time_us"] for launch in answer["launches"]))
    assert len(answer["left_alone"]) == 6 and 40 < answer["statistics"]["snr_db"] < 46


def test_compare_keeps_the_snr_of_a_scheme_that_the_chip_lacks(model, cli):
    schemes = "mxfp4,int8/row,int4/group:48,int8/block:32x32"
    rows = json.loads(cli("quantize", "model", "--compare", schemes, "--json", "--html", "page.html").stdout)["rows"]
    assert [row["scheme"] for row in rows] == ["int8/row", "int8/block:32x32", "mxfp4", "int4/group:48"]
    assert (
        [row["time_us"] is None for row in rows] == [bool(row["reason"]) for row in rows] == [False, True, True, True]
    )
    x = np.concatenate([x.astype(float).ravel() for name, x in model.items() if "_proj" in name])
    y = np.concatenate([y.ravel() for name, y in expected_weights(model, "mxfp4").items() if "_proj" in name])
    assert rows[2]["snr_db"] == pytest.approx(20 * np.log10(np.linalg.norm(x) / np.linalg.norm(x - y)), abs=1e-3)
    assert rows[2]["bytes"] == x.size // 2 + x.size // 32 and "does not divide" in rows[3]["reason"]
    assert Path("page.html").read_text().count("<polyline") == 7 * 3
    assert "unsupported" in cli("quantize", "model", "--compare", schemes).stdout


def test_a_name_on_the_hub_is_fetched(model, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert '".[hub]"' in cli("quantize", "someone/tiny", "--to", "int8").stderr
    hub = types.SimpleNamespace(snapshot_download=lambda name, **patterns: {"someone/tiny": "model"}[name])
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    assert cli("cast", "someone/tiny", "--to", "float16", "-o", "half").exit_code == 0
    assert stored("half")[Q_PROJ].dtype == np.float16
    assert "Hugging Face did not give it" in cli("quantize", "someone/else", "--to", "int8").stderr


def lose_a_shard():
    Path("model/model-00002-of-00002.safetensors").unlink()


def lose_a_shard_and_the_index():
    lose_a_shard()
    Path("model/model.safetensors.index.json").unlink()


def point_outside():
    Path("model/model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "../a.safetensors"}}))


@pytest.mark.parametrize(
    ("damage", "arguments", "words"),
    [
        (lose_a_shard, (), "model-00002-of-00002.safetensors of model/model.safetensors.index.json is missing"),
        (lose_a_shard_and_the_index, (), "model-00002-of-00002.safetensors of model is missing"),
        (point_outside, (), "outside its folder"),
        (None, ("--scale", "group:48"), "A group of 48 does not divide rows of"),
        (None, ("-o", "model"), "would replace the input"),
        (None, ("-o", "."), "that name is taken"),
        (None, ("--asymmetric",), "does not hold asymmetric int8/row"),
        (None, ("--format", "fp8", "--scale", "row"), "Use --format compressed-tensors or ascend"),
        (None, ("--exclude", "mlp"), "matches no float tensor"),
        (None, ("--compare", "mxfp4"), "--to is for one scheme"),
        (None, ("--html", "model/config.json"), "would replace the input model/config.json"),
        (None, ("--timeline", "model/model-00001-of-00002.safetensors"), "would replace the input"),
        (None, ("--html", "small"), "would replace the other output"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(model, cli, damage, arguments, words):
    if damage:
        damage()
    before = sorted(Path().rglob("*"))
    done = cli("quantize", "model", "--to", "int8", "-o", "small", *arguments)
    assert done.exit_code == 2 and words in done.stderr and done.stderr.count("\n") == 1
    assert sorted(Path().rglob("*")) == before


def test_a_full_disk_leaves_nothing(model, cli, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(safetensor, "_is_native", full)
    done = cli("quantize", "model", "--to", "int8", "-o", "small")
    assert done.exit_code == 2 and "Cannot write small: No space left on device" in done.stderr
    assert [path.name for path in Path().iterdir()] == ["model"]


def test_ragged_blocks_warn_of_transformers_and_read_back_by_the_stated_size(tmp_path):
    tensors = write_llama(tmp_path / "model", inner=192, shards=1)
    scheme, options = "float8_e4m3fn/block:128x128", {"chip": "950", "format": "fp8", "output": tmp_path / "small"}
    with pytest.raises(npusim.ProgramError, match="6 weights have ragged blocks"):
        npusim.quantize_model(tmp_path / "model", scheme, strict=True, **options)
    npusim.quantize_model(tmp_path / "model", scheme, **options)
    npusim.cast_file(tmp_path / "small/model.safetensors", "float32", output=tmp_path / "back.safetensors")
    back = load_file(tmp_path / "back.safetensors")
    assert all(np.array_equal(back[name], x) for name, x in expected_weights(tensors, scheme).items())


def save(path, tensors):
    tensors = {name: npusim.codes(x, x.dtype) for name, x in tensors.items()}
    with write_tensors(path, [Entry(name, x.dtype, x.shape) for name, x in tensors.items()]) as write:
        for name, x in tensors.items():
            write(name, x)


def test_other_tools_scales_are_applied_or_refused(cli):
    ones = np.ones((1, 64), ml_dtypes.float8_e4m3fn)
    save("mx.safetensors", {"a.weight": ones, "a.scale": np.array([[1, 0.25]], ml_dtypes.float8_e8m0fnu)})
    assert "1 weight dequantised" in cli("cast", "mx.safetensors", "--to", "float16", "-o", "y.safetensors").stdout
    assert load_file("y.safetensors")["a.weight"].tolist() == [[1] * 32 + [0.25] * 32]

    zero_points = {
        "a.weight": np.int8([[5, 7]]),
        "a.weight_scale": np.float32([[2]]),
        "a.weight_zero_point": np.int8([[3]]),
    }
    save("asymmetric.safetensors", zero_points)
    cli("cast", "asymmetric.safetensors", "--to", "float16", "-o", "y.safetensors")
    assert load_file("y.safetensors")["a.weight"].tolist() == [[4, 8]]

    save("gptq.safetensors", {"a.qweight": np.ones((1, 8), np.int32), "a.scales": np.ones((1, 8), np.float16)})
    assert "would lose the scales" in cli("cast", "gptq.safetensors", "--to", "float16").stderr

    files = "m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"
    save(files[0], {"a.weight": ones})
    save(files[1], {"a.weight_scale": np.float32([3])})
    Path("m.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"a.weight": files[0], "a.weight_scale": files[1]}})
    )
    assert "are in another shard" in cli("cast", files[0], "--to", "float16").stderr
    cli("cast", "m.safetensors.index.json", "--to", "float16", "-o", "y.safetensors")
    assert load_file("y.safetensors")["a.weight"].tolist() == [[3] * 64]


@pytest.mark.parametrize(("tag", "nbytes"), [("F8_E4M3FNUZ", 4), ("F6_E2M3", 3)])
def test_a_type_that_npusim_lacks_is_copied_unchanged(cli, tag, nbytes):
    header = {"x": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}
    header["odd"] = {"dtype": tag, "shape": [1, 4], "data_offsets": [4, 4 + nbytes]}
    text, odd = json.dumps(header).encode(), bytes(range(1, nbytes + 1))
    Path("m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(4) + odd)
    assert (
        f"copied unchanged, since no Cast takes {tag}"
        in cli("cast", "m.safetensors", "--to", "float16", "-o", "y.safetensors").stdout
    )
    written = Path("y.safetensors").read_bytes()
    assert written.endswith(odd) and f'"dtype":"{tag}","shape":[1,4]'.encode() in written
    assert "a type that npusim lacks" in cli("cast", "m.safetensors", "--to", "float16", "-o", "y.npz").stderr
