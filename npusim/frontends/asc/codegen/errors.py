"""The vendor's `asc.codegen.errors`."""

from npusim.kernel.errors import CodegenError

__all__ = ["CodegenError", "UnsupportedSyntaxError"]


class UnsupportedSyntaxError(CodegenError):
    """Never raised: kernels run as plain Python."""
