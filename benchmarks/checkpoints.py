"""A real checkpoint through npusim, beside torch scripts that do the same. Needs the torch and hub extras."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.commands import MODEL, Command, Usage, alternately, model_folder, npusim_command, run
from benchmarks.markdown import table, verdict
from npusim.files import Entry, open_tensors, write_tensors
from npusim.files.models import shard_names, write_index

_TORCH_CAST = """
import sys, torch
from safetensors.torch import load_file, save_file
save_file({name: x.to(torch.float8_e4m3fn) for name, x in load_file(sys.argv[1]).items()}, sys.argv[2])
"""
_TORCH_QUANTISE = """
import sys, torch
from safetensors.torch import load_file, save_file
tensors, signal, noise = load_file(sys.argv[1]), 0, 0
for name in [name for name in tensors if name.endswith("_proj.weight")]:
    x = tensors[name].float()
    scale = x.abs().amax(1, keepdim=True) / 127
    codes = (x / scale).round().clamp(-128, 127)
    signal, noise = signal + x.square().sum(), noise + (x - codes * scale).square().sum()
    tensors[name], tensors[name + "_scale"] = codes.to(torch.int8), scale
save_file(tensors, sys.argv[2])
print(10 * torch.log10(signal / noise))
"""


def _row(work: str, ours: Usage, theirs: Usage, most: float) -> list[str]:
    ratio = ours.seconds / theirs.seconds
    times = [f"{ours.seconds:.1f} s", f"{theirs.seconds:.1f} s", f"{ratio:.2f}x", f"{most:g}x"]
    return [work, *times, verdict(ratio <= most), f"{ours.peak_bytes / 1e6:.0f} MB"]


def _write_ten_times(weights: Path, folder: Path) -> None:
    """Ten shards, each the whole model under other names."""
    folder.mkdir()
    shards = {}
    with open_tensors(weights) as file:
        for copy, name in enumerate(shard_names("model", 10)):
            shards[name] = [Entry(f"{copy}.{entry.name}", entry.dtype, entry.shape) for entry in file.entries]
            with write_tensors(folder / name, shards[name]) as write:
                for entry in file.entries:
                    write(f"{copy}.{entry.name}", file.read(entry.name))
    write_index(folder, "model", shards)


def section() -> list[str]:
    weights = model_folder() / "model.safetensors"
    with open_tensors(weights) as file:
        largest = max(entry.nbytes for entry in file.entries)
    with tempfile.TemporaryDirectory() as scratch:
        output, folder, large = (Path(scratch, name) for name in ("out.safetensors", "out", "large"))
        casts = alternately(
            npusim_command("cast", weights, "--to", "float8_e4m3fn", "--chip", "atlas-350", "--output", output),
            Command(["-c", _TORCH_CAST, weights, output]),
            rounds=5,
        )
        quantised = alternately(
            npusim_command("quantize", weights.parent, "--to", "int8", "--output", folder),
            Command(["-c", _TORCH_QUANTISE, weights, output]),
            rounds=5,
            before=lambda: shutil.rmtree(folder, ignore_errors=True),
        )
        _write_ten_times(weights, large)
        tenfold = run(npusim_command("quantize", large, "--to", "int8", "--output", Path(scratch, "large-out")))
    return [
        f"Whole commands on {MODEL}, with the report and the output, beside torch scripts that load, convert and save "
        f"it. Those scripts mostly wait for torch to load. The largest tensor takes {largest / 1e6:.0f} MB.",
        table(
            ["Work", ">npusim", ">torch", ">Ratio", ">At most", "", ">Peak memory"],
            [_row("`cast` to float8", *casts, most=1), _row("`quantize` to int8 by row", *quantised, most=2)],
        ),
        f"Quantising ten copies of the model, as ten shards, takes {tenfold.seconds / quantised[0].seconds:.1f} times "
        f"as long and peaks at {tenfold.peak_bytes / 1e6:.0f} MB.",
    ]
