"""A small Llama with seeded weights, written by the safetensors library as transformers would save it."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

LINEAR = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj")


def write_llama(folder, hidden=128, inner=256, shards=2):
    """Returns the tensors. The output head is tied to the embeddings, and so is not stored."""
    shapes = {"model.embed_tokens.weight": (64, hidden), "model.norm.weight": (hidden,)}
    for layer in range(2):
        own = dict.fromkeys(LINEAR, (hidden, hidden))
        own |= {"mlp.gate_proj": (inner, hidden), "mlp.up_proj": (inner, hidden), "mlp.down_proj": (hidden, inner)}
        own |= {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in own.items()}
    random = np.random.default_rng(0)
    tensors = {name: (random.standard_normal(shape) / 20).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}

    folder.mkdir()
    files = [f"model-{number + 1:05}-of-{shards:05}.safetensors" for number in range(shards)]
    places = {name: files[index % shards] if shards > 1 else "model.safetensors" for index, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: x for name, x in tensors.items() if places[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "dtype": "bfloat16", "vocab_size": 64}
    config |= {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": 2, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    (folder / "tokenizer_config.json").write_text("{}")
    return tensors
