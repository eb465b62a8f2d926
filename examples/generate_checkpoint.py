"""Writes a small random checkpoint to try `npusim cast` on: python examples/generate_checkpoint.py [FILE]"""

import sys

import numpy as np
from safetensors.numpy import save_file

random = np.random.default_rng(0)
shapes = {
    "embeddings.weight": (8192, 384),
    "attention.weight": (384, 384),
    "attention.bias": (384,),
    "mlp.weight": (1536, 384),
}
tensors = {name: 0.05 * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
tensors["mlp.weight"][0, :3] = 500  # outliers, as real models have
tensors["position_ids"] = np.arange(512, dtype=np.int64)
save_file(tensors, sys.argv[1] if len(sys.argv) > 1 else "demo.safetensors")
