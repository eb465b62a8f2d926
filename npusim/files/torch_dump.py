"""One tensor as `torch.save` writes it, such as a dump from msprobe. Only torch's restricted loader reads it."""

import warnings
from pathlib import Path

from npusim.errors import FileError
from npusim.files.disk import PathLike, reading
from npusim.numerics import TypedArray, typed

SUFFIXES = (".pt", ".pth")


def read_torch_dump(path: PathLike, src: object = None) -> dict[str, TypedArray]:
    """The file's tensors by name: one, or those of a list or a dictionary. `src` names the type of raw codes."""
    try:
        import torch
    except ImportError:
        raise FileError(
            f"{path} is a PyTorch file, and reading it safely takes torch. Install torch, or save the tensor as .npy "
            "or .safetensors."
        ) from None
    with reading(path), open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            loaded = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # it raises many kinds, and its messages advise the unsafe loader
            raise FileError(
                f"{path} is damaged, or holds more than tensors, which could run code when loaded. "
                "Save the tensor alone: torch.save(tensor.cpu(), path)."
            ) from None
    if isinstance(loaded, list | tuple):
        loaded = dict(enumerate(loaded))
    items = loaded.items() if isinstance(loaded, dict) else [(Path(path).stem, loaded)]
    return {str(name): typed(value.detach(), src) for name, value in items if isinstance(value, torch.Tensor)}
