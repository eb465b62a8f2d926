"""The trace format's version, and the limits past which a trace is refused."""

VERSION = 1

MOST_FILE_BYTES = 1 << 28
MOST_TOKENS = 400  # in a line
MOST_DEPTH = 16  # of blocks in blocks, and of brackets in brackets
MOST_ITERATIONS = 1_000_000  # of one loop
MOST_ISSUED = 10_000_000  # statements that a trace runs, over all its launches, blocks and iterations
MOST_TENSOR_BYTES = 1 << 36
MOST_BUFFER_END = 1 << 26
MOST_FIELD = 1 << 40  # an offset, a count or a length
MOST_NUMBER = 1 << 128
