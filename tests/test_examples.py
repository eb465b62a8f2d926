"""Every example runs. Each checks its own result against NumPy."""

from pathlib import Path

import pytest

from npusim.frontends.scripts import run_script
from npusim.frontends.trace import run_trace, write_trace
from npusim.kernel.arrays import GlobalMemory
from npusim.numerics import TypedArray
from tests.tiny_model import write_llama

FOLDER = Path(__file__).parents[1] / "examples"
EXAMPLES = sorted(path for path in FOLDER.glob("*.py") if path.stem != "perplexity")
KERNELS = [path for path in EXAMPLES if ".jit" in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_without_findings(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = run_script(path, strict=True)
    assert [result.findings for result in results] == [[]] * len(results)
    assert results or path not in KERNELS


@pytest.mark.parametrize("path", KERNELS, ids=lambda path: path.stem)
def test_a_kernel_written_as_a_trace_gives_the_same_bytes_and_cycles(path, tmp_path, monkeypatch):
    before, after, usual = {}, {}, GlobalMemory.__init__

    def watched(memory, *args):
        usual(memory, *args)
        after.update(memory.bytes)
        before.update({t.name: TypedArray.from_bytes(after[t.name].copy(), t.dtype, t.shape) for t in memory.tensors})

    monkeypatch.setattr(GlobalMemory, "__init__", watched)
    (result,) = run_script(path)
    write_trace(result, tmp_path / "example.trace")
    replay = run_trace(tmp_path / "example.trace", inputs=before)
    assert [each.cycles for each in replay.results] == [result.cycles]
    assert {name: tensor.to_bytes().tobytes() for name, tensor in replay.tensors.items()} == {
        name: data.tobytes() for name, data in after.items()
    }


def test_the_perplexity_example_finds_int8_close_to_the_original(tmp_path, capsys):
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    write_llama(tmp_path / "model")
    letters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(64 + code): code for code in range(64)}, []))
    transformers.PreTrainedTokenizerFast(tokenizer_object=letters).save_pretrained(tmp_path / "model")
    run_script(FOLDER / "perplexity.py", [str(tmp_path / "model"), "int8/row", "--tokens", "600"])
    original, quantised = (float(line.split()[1]) for line in capsys.readouterr().out.splitlines())
    assert quantised == pytest.approx(original, rel=0.02)
