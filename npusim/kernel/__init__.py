"""What a running kernel has in any language: blocks, buffers, queues, flags, masks and automatic placement.

Everything here takes plain ints, DTypes and Operands, and is told the source line as `where`. A front end makes a
`Launch` and gives it a function, which is called with each `Block` and turns the user's calls into calls on it.
"""

from npusim.kernel.block import Block, Options
from npusim.kernel.launch import Launch

__all__ = ["Block", "Launch", "Options"]
