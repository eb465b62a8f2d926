"""The trace format: a `Program` as text that a person can write and diff. It is data, and never runs Python."""

from npusim.trace.reader import Recording, Trace, read_trace
from npusim.trace.tokens import TraceError
from npusim.trace.writer import trace_text

__all__ = ["Recording", "Trace", "TraceError", "read_trace", "trace_text"]
