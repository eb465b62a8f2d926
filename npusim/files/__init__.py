"""Users' files, read as they are saved and written whole or not at all."""

from npusim.files.disk import read_text, refuse_overwriting, replacing, write_text
from npusim.files.entries import Entry
from npusim.files.shapes import parse_shape, parse_size
from npusim.files.tensors import TensorFile, open_tensors, read_tensor, write_tensor, write_tensors

__all__ = [
    "Entry",
    "TensorFile",
    "open_tensors",
    "parse_shape",
    "parse_size",
    "read_tensor",
    "read_text",
    "refuse_overwriting",
    "replacing",
    "write_tensor",
    "write_tensors",
    "write_text",
]
