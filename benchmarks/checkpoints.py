"""A real checkpoint through npusim, beside a torch script that does the same. Needs the torch and hub extras."""

import tempfile
from pathlib import Path

from benchmarks.commands import MODEL, Command, alternately, model_folder, npusim_command
from benchmarks.markdown import table, verdict
from npusim.files import open_tensors

_TORCH_CAST = """
import sys, torch
from safetensors.torch import load_file, save_file
save_file({name: x.to(torch.float8_e4m3fn) for name, x in load_file(sys.argv[1]).items()}, sys.argv[2])
"""


def section() -> list[str]:
    weights = model_folder() / "model.safetensors"
    with open_tensors(weights) as file:
        largest = max(entry.nbytes for entry in file.entries)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.safetensors")
        ours, theirs = alternately(
            npusim_command("cast", weights, "--to", "float8_e4m3fn", "--chip", "atlas-350", "--output", output),
            Command(["-c", _TORCH_CAST, weights, output]),
            rounds=5,
        )
    ratio = ours.seconds / theirs.seconds
    row = ["`cast` to float8", f"{ours.seconds:.1f} s", f"{theirs.seconds:.1f} s", f"{ratio:.2f}x", "1x"]
    return [
        f"Whole commands on {MODEL}, with the report and the output, beside a torch script that loads, converts and "
        f"saves it. That script mostly waits for torch to load. The largest tensor takes {largest / 1e6:.0f} MB.",
        table(
            ["Work", ">npusim", ">torch", ">Ratio", ">At most", "", ">Peak memory"],
            [[*row, verdict(ratio <= 1), f"{ours.peak_bytes / 1e6:.0f} MB"]],
        ),
    ]
