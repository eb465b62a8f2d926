"""Makes `import torch_npu` give the stand-in. torch itself is not imported until then."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from npusim.errors import UsageError

_MODULES = ("torch_npu", "torch_npu.contrib", "torch_npu.contrib.transfer_to_npu")


def require_torch(purpose: str) -> None:
    try:
        import torch  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise UsageError(f'{purpose} needs PyTorch. Install it in the npusim folder: pip install ".[torch]"') from None


def has_real_torch_npu() -> bool:
    if module := sys.modules.get("torch_npu"):
        return not isinstance(getattr(module, "__loader__", None), _Finder)
    spec = importlib.util.find_spec("torch_npu")
    return spec is not None and not isinstance(spec.loader, _Finder)


class _Finder(MetaPathFinder, Loader):
    """It is asked last, so that an installed torch_npu wins."""

    def __init__(self, stack: ExitStack, installs: bool) -> None:
        self._stack, self._installs = stack, installs

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in _MODULES or importlib.util.find_spec("torch") is None:
            return None
        if fullname != "torch_npu" and has_real_torch_npu():
            return None
        return ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        from npusim.pytorch.stand_in import fill_module, npu_stand_in

        if self._installs:
            self._stack.enter_context(npu_stand_in)
        self._stack.callback(sys.modules.pop, module.__name__, None)
        fill_module(module, self._stack, sys._getframe(1))


@contextmanager
def torch_npu_importable(installs: bool = True) -> Iterator[None]:
    """With `installs`, the import brings in the rest of the stand-in, until the end of this context."""
    with ExitStack() as stack:
        sys.meta_path.append(finder := _Finder(stack, installs))
        stack.callback(sys.meta_path.remove, finder)
        yield
