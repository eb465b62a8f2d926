"""Lets a script that was written for a card make its tensors on `"npu"`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def npu_as_cpu() -> AbstractContextManager[Any]:
    """Within it, tensors on the device `npu` live on the CPU. It does nothing unless torch is imported."""
    if sys.modules.get("torch") is None:
        return nullcontext()
    from npusim.pytorch.stand_in import npu_stand_in

    return npu_stand_in
