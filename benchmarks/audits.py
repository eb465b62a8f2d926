"""`npusim audit` on a real model and on a large one without weights. Needs the torch extra and transformers."""

import json
import tempfile
from pathlib import Path

from benchmarks.commands import MODEL, Command, alternately, npusim_command, run
from benchmarks.markdown import table, verdict

_FORWARD = f"""
import torch
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained("{MODEL}", dtype=torch.float32)
with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
    model(torch.arange(128)[None])
"""
_ON_META = """
import torch
from transformers import LlamaConfig, LlamaForCausalLM
with torch.device("meta"):
    model, tokens = LlamaForCausalLM(LlamaConfig()), torch.arange(2048)[None]
with torch.autocast("npu", dtype=torch.bfloat16):
    loss = model(tokens, labels=tokens).loss
loss.backward()
"""
_MOST_RATIO, _MOST_BYTES = 3, 2e9


def _casts(output: str) -> str:
    return f"{json.loads(output)['chips'][0]['count']:,}"


def section() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        forward, on_meta = Path(folder, "forward.py"), Path(folder, "on_meta.py")
        forward.write_text(_FORWARD)
        on_meta.write_text(_ON_META)
        audited, plain = alternately(npusim_command("audit", forward, "--json"), Command([forward]))
        large = run(npusim_command("audit", on_meta, "--json"))
    ratio = audited.seconds / plain.seconds
    rows = [
        [
            f"{MODEL}, a forward pass of 128 tokens",
            _casts(audited.output),
            f"{ratio:.2f}x the plain script's {plain.seconds:.1f} s",
            f"{_MOST_RATIO}x",
            verdict(ratio <= _MOST_RATIO),
        ],
        [
            "Llama 7B on the meta device, forward and backward, 2,048 tokens",
            _casts(large.output),
            f"{large.peak_bytes / 1e9:.2f} GB, in {large.seconds:.0f} s",
            f"{_MOST_BYTES / 1e9:g} GB",
            verdict(large.peak_bytes <= _MOST_BYTES),
        ],
    ]
    return [
        "Whole commands under bfloat16 autocast, for every product. The plain script mostly waits for its imports.",
        table(["Model", ">Casts", ">Measured", ">At most", ""], rows),
    ]
