"""What a kernel raises. Each is also the built-in exception that the vendor documents for the case."""

from npusim.errors import NpusimError, ProgramError


class CodegenError(NpusimError):
    """A call in a kernel that makes no sense. The vendor's compiler wraps such errors in a class of this name."""


class KernelTypeError(CodegenError, TypeError):
    pass


class KernelValueError(CodegenError, ValueError):
    pass


class KernelRuntimeError(CodegenError, RuntimeError):
    pass


class KernelAssertionError(CodegenError, AssertionError):
    pass


class KernelZeroDivisionError(CodegenError, ZeroDivisionError):
    pass


class NotModelledError(CodegenError, NotImplementedError):
    pass


class LaunchError(ProgramError, RuntimeError):
    """A kernel's launch with an error-level finding."""


def described(value: object) -> str:
    """What kind of thing a wrong argument is."""
    return "None" if value is None else type(value).__name__
