"""Measures what quantising a language model's weights does to its perplexity. Needs torch and transformers.

    python examples/perplexity.py HuggingFaceTB/SmolLM2-135M-Instruct int8/row mxfp8 int4/group:64

Each Linear weight but the output head is replaced by npusim's dequantised one. Activations stay in float32.
"""

import argparse
import math
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import npusim

WINDOW = 512


@torch.no_grad()
def perplexity(model: torch.nn.Module, tokens: torch.Tensor) -> float:
    windows = [window for window in tokens.split(WINDOW, dim=1) if window.numel() > 1]
    losses = [model(window, labels=window).loss.item() * (window.numel() - 1) for window in windows]
    return math.exp(sum(losses) / sum(window.numel() - 1 for window in windows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a folder, or a name on Hugging Face")
    parser.add_argument("schemes", nargs="+", help="such as int8/row or mxfp4")
    parser.add_argument("--chip", default="ascend-950")
    parser.add_argument("--text", type=Path, help="a file; by default, the language reference that ships with Python")
    parser.add_argument("--tokens", type=int, default=8192)
    arguments = parser.parse_args()

    text = arguments.text.read_text(encoding="utf-8") if arguments.text else "\n".join(topics.values())
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=arguments.tokens).input_ids
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="auto")
    head = model.get_output_embeddings()
    layers = [each for each in model.modules() if isinstance(each, torch.nn.Linear) and each is not head]
    if not layers:
        parser.error("the model has no Linear layers")
    originals = [layer.weight.detach().clone() for layer in layers]

    baseline = perplexity(model.float(), tokens)
    print(f"{'original':30} {baseline:8.3f}")
    for scheme in arguments.schemes:
        for layer, weight in zip(layers, originals, strict=True):
            layer.weight.data = torch.from_numpy(npusim.quantize(weight, scheme, chip=arguments.chip).dequantize())
        measured = perplexity(model, tokens)
        print(f"{scheme:30} {measured:8.3f} {measured / baseline - 1:+8.2%}")


if __name__ == "__main__":
    main()
