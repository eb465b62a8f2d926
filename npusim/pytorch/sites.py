"""Names the line and the module that an operation comes from, also in the backward pass."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules import module as hooks

from npusim.pytorch.callers import calling_lines
from npusim.pytorch.card import Place, call
from npusim.pytorch.log import Site

# One kernel on the card, where the CPU's version converts to float32 and back, or the work is the host's.
_LAUNCH_NO_CAST = {"scaled_dot_product_attention", "__repr__", "__format__"}
_RUN_BACKWARD = {"backward", "grad"}


class Origin(NamedTuple):
    site: Site
    place: Place
    function: str
    autocasting: str
    hidden: bool


def is_hidden() -> bool:
    return call.hidden or (call.name in _LAUNCH_NO_CAST and not call.autocasting)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modules: list[tuple[Any, str]] = []  # that are running, with their names
        self.next_node = -1


class Sites:
    def __init__(self) -> None:
        self._thread = _Thread()
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._of_node: dict[int, Origin] = {}  # by autograd's sequence number

    @contextmanager
    def following_modules(self) -> Iterator[None]:
        with (
            hooks.register_module_forward_pre_hook(self._enter),
            hooks.register_module_forward_hook(self._leave, always_call=True),
        ):
            yield
        # torch's handle leaves this entry behind.
        for key in hooks._global_forward_hooks_always_called.keys() - hooks._global_forward_hooks.keys():
            del hooks._global_forward_hooks_always_called[key]

    def _enter(self, module: Any, args: Any) -> None:
        running = self._thread.modules
        if module not in self._names:
            # A model's parts go by their names in its state_dict. The model itself has none, so it goes by its class.
            own = f"{running[-1][1]}.{type(module).__name__}" if running else type(module).__name__
            for name, each in module.named_modules(prefix=own if running else ""):
                self._names[each] = name or own
        running.append((module, self._names[module]))

    def _leave(self, module: Any, args: Any, result: Any) -> None:
        running = self._thread.modules
        if running and running[-1][0] is module:
            running.pop()

    def before_operation(self) -> None:
        """Autograd has just made the operation's node, if it has one."""
        next_node = torch.autograd._get_sequence_nr()
        if next_node != self._thread.next_node:
            self._thread.next_node = next_node
            self._of_node[next_node - 1] = self.origin()

    def origin(self) -> Origin:
        running, node = self._thread.modules, torch._C._current_autograd_node()
        forward = None if node is None else self._of_node.get(node._sequence_nr())
        if forward and call.name in _RUN_BACKWARD:  # else it is Python code: a hook, a recomputation or a Function
            return forward._replace(site=forward.site._replace(backward=True), hidden=forward.hidden or call.hidden)
        module = forward.site.module if forward else ""
        site = Site(*calling_lines(), running[-1][1] if running else module, node is not None)
        return Origin(site, call.place, call.name, call.autocasting, is_hidden())
