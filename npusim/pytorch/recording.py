"""Starts and ends a recording: the stand-in, and a dispatch mode that hands every operator to the recorder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from npusim.chips import Chip
from npusim.errors import UsageError
from npusim.pytorch.autocast import adopting_cpu_autocast
from npusim.pytorch.card import card, setting
from npusim.pytorch.log import Log
from npusim.pytorch.operator_facts import COMPOSITE, facts_of
from npusim.pytorch.recorder import Recorder
from npusim.pytorch.stand_in import cuda_as_npu, in_every_thread, npu_stand_in

COMPILED = "torch.compile was skipped. A compiled graph may fuse some of these casts away."

_recorders: list[Recorder] = []  # at most one, which nested recordings share


class _Mode(TorchDispatchMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend a second on importing its compiler

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._recorder.writer.logs:  # a thread that outlived the recording
            return operator(*args, **kwargs)
        if facts_of(operator).is_composite:  # in inference mode, these arrive whole
            with self, torch.overrides.enable_reentrant_dispatch(), torch._C.DisableTorchFunction():
                return operator._op_dk(COMPOSITE, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            return self._recorder.run(operator, args, kwargs)


@contextmanager
def recording(log: Log, chip: Chip | None = None) -> Iterator[None]:
    """Fills `log`. `chip` is the one whose bits and properties the code gets."""
    with ExitStack() as stack:
        if not _recorders:
            _start(stack)
        elif not any(isinstance(mode, _Mode) for mode in _get_current_dispatch_mode_stack()):
            raise UsageError(
                "Another thread is recording casts, and torch's settings belong to the whole process. "
                "Open one recording, and start the threads inside it."
            )
        stack.enter_context(setting(card, chip=chip or card.chip))
        logs = _recorders[0].writer.logs
        logs.append(log)
        try:
            yield
        finally:
            log.uses_card = card.in_use
            logs[:] = [each for each in logs if each is not log]


def _start(stack: ExitStack) -> None:
    _recorders.append(recorder := Recorder())
    stack.callback(_recorders.clear)

    def compile_nothing(model: Any = None, **options: Any) -> Any:
        recorder.writer.note(COMPILED)
        return compile_nothing if model is None else model  # without a model, it is a decorator

    stack.enter_context(npu_stand_in)
    stack.enter_context(cuda_as_npu)
    names = card.autocast_names | {"cpu", "meta", "cuda"}
    stack.enter_context(setting(card, autocast_names=names, in_use=False, listeners=[recorder.own_operator]))
    stack.enter_context(adopting_cpu_autocast())
    stack.enter_context(patch.object(torch, "compile", compile_nothing))
    stack.enter_context(recorder.sites.following_modules())
    stack.enter_context(in_every_thread(lambda: _Mode(recorder)))
