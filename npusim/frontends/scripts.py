"""Runs a user's script unedited: the vendor's imports resolve to npusim's frontends."""

import importlib
import io
import os
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec
from npusim.files.disk import reading
from npusim.jit.torch_devices import npu_as_cpu
from npusim.machine.ledger import Ledger
from npusim.pytorch.importing import torch_npu_importable
from npusim.runtime import Device, Result, active_device
from npusim.runtime.allocations import sharing_allocations
from npusim.runtime.host import Host, card_listeners, hosts

_SAME_PATH = """asc asc.codegen asc.codegen.errors asc.experimental asc.lib asc.lib.profiling asc.lib.runtime
    asc.runtime asc.runtime.config asc.runtime.launcher asc.adv asc2"""
_ALIASES = {name: name for name in _SAME_PATH.split()}
_TILE_LANGUAGES = {"asc2": "asc2", "asctile": "asctile", "asc.experimental.asctile": "asctile"}
_ALIASES |= _TILE_LANGUAGES | {"asc.language.adv": "asc.adv"}
_ALIASES |= {f"{tiles}.{name}": f"asc.lib.{name}" for tiles in _TILE_LANGUAGES for name in ("profiling", "runtime")}
_OFFERING = ("asc", "asc.adv", "asc.language.adv", "asc.lib.runtime", *_TILE_LANGUAGES)


def _is_vendors(name: str) -> bool:
    return name.partition(".")[0] in _ALIASES


class _VendorModules(MetaPathFinder, Loader):
    """Loads a language when it is first imported.

    A submodule that has no alias offers its package's names, so `from asc.language.core.dtype import float16` works.
    """

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not _is_vendors(fullname):
            return None
        parent, _, name = fullname.rpartition(".")
        if parent in _ALIASES and callable(vars(sys.modules[parent]).get(name)):
            return None  # a module of that name would replace our function or class
        return ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        package = module.__name__
        if package in _ALIASES:
            sys.modules[package] = ours = importlib.import_module(f"npusim.frontends.{_ALIASES[package]}")
            vars(ours).setdefault("__path__", [])  # the vendor's may be a package where ours is one file
            return
        while package not in _OFFERING:
            package = package.rpartition(".")[0]
        offered = sys.modules[package]
        vars(module).update({name: getattr(offered, name) for name in offered.__all__}, __getattr__=offered.__getattr__)


def vendor_imports(allow: Iterable[str] = ()) -> AbstractContextManager[object]:
    """From now on `import asc`, `asc2`, `asctile` and `torch_npu` give npusim's. In a `with`, only until its end.

    Once the program picks `Backend.NPU`, torch also takes the device `npu`. `allow` is as for `device`, and holds for
    the launches outside any device, whose chip `set_platform` still picks.
    """
    host, allowed = hosts[-1], Ledger(allow).allow
    earlier = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_vendors(name)}
    sys.meta_path.insert(0, finder := _VendorModules())

    def undo() -> None:
        sys.meta_path.remove(finder)
        for name in list(filter(_is_vendors, sys.modules)):
            del sys.modules[name]
        sys.modules.update(earlier)

    def redirect_torch() -> None:
        stack.enter_context(npu_as_cpu())

    (stack := ExitStack()).callback(undo)
    stack.callback(setattr, host, "allow", host.allow)
    host.allow |= allowed
    card_listeners.append(redirect_torch)
    stack.callback(card_listeners.remove, redirect_torch)
    stack.enter_context(torch_npu_importable())
    return stack


class _Script(Host):
    """A script's launches share a device, and with it L2, until `set_platform` picks another chip."""

    def __init__(self, stack: ExitStack, chip: ChipSpec | None, options: dict[str, Any]) -> None:
        super().__init__()
        self._stack, self._is_fixed, self._options = stack, chip is not None, options
        self.results: dict[Result, None] = {}  # an ordered set
        self._device = stack.enter_context(Device(chip or DEFAULT_CHIP, **options))
        self._collected = 0
        self._thread = threading.current_thread()

    def choose(self, chip: Chip) -> None:
        is_on_its_device = threading.current_thread() is self._thread and active_device() is self._device
        if not self._is_fixed and is_on_its_device and chip.name != self._device.chip.name:
            self.collect()
            self._device, self._collected = self._stack.enter_context(Device(chip, **self._options)), 0

    def new_device(self) -> Device:
        """Only a thread that cannot tell its device gets here. It has the script's chip, but an L2 of its own."""
        return Device(self._device.chip, **self._options)

    def launched(self, result: Result) -> None:
        self.collect(result)

    def collect(self, *others: Result) -> None:
        """Brings `results` up to date. `others` ran on devices that the script made itself."""
        self.results |= dict.fromkeys([*self._device.results[self._collected :], *others])
        self._collected = len(self._device.results)


def run_script(
    path: str | os.PathLike[str],
    argv: Sequence[str] = (),
    *,
    chip: ChipSpec | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    strict: bool = False,
    cache: str = "auto",
    icache: str = "cold",
) -> list[Result]:
    """Run a script as `python path argv...` would, and give its launches. Without `chip`, `set_platform` picks it."""
    path = os.fspath(path)
    with reading(path):
        source = Path(path).read_bytes()
    options = {"overrides": overrides, "allow": allow, "strict": strict, "cache": cache, "icache": icache}
    with vendor_imports(), ExitStack() as stack:
        stack.enter_context(sharing_allocations())
        script = _Script(stack, chip, options)
        hosts.append(script)
        stack.callback(hosts.remove, script)
        stack.callback(os.chdir, os.getcwd())  # the caller's relative paths outlast the script
        for name, value in (("argv", [path, *argv]), ("path", [str(Path(path).resolve().parent), *sys.path])):
            stack.callback(setattr, sys, name, getattr(sys, name))
            setattr(sys, name, value)
        try:
            _run_as_main(source, path)
        except SystemExit as stop:
            if stop.code:
                raise
        script.collect()
        return list(script.results)


def _run_as_main(source: bytes, path: str) -> None:
    main, callers = ModuleType("__main__"), sys.modules["__main__"]
    main.__file__, sys.modules["__main__"] = path, main
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    finally:
        sys.modules["__main__"] = callers
        # Python saves what a script wrote to a file that it left open. The garbage collector would lose it.
        for value in list(vars(main).values()):
            if isinstance(value, io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom) and not value.closed:
                value.flush()
