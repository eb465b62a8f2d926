"""How each language spells the calls that a finding names.

A finding's text is a template. Its fields are the finding's facts, or the keys of `CALLS`.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Language = Literal["python", "trace", "cpp"]


class Spellings(NamedTuple):
    """Each may use the finding's facts. A trace has no queues, so it borrows Python's names for those."""

    python: str
    cpp: str
    trace: str = ""


CALLS = {
    "set_flag": Spellings("set_flag({event})", "SetFlag<HardEvent::{event}>", "`set_flag {event}`"),
    "wait_flag": Spellings("wait_flag({event})", "WaitFlag<HardEvent::{event}>", "`wait_flag {event}`"),
    "set_flag_id": Spellings(
        "set_flag({event}, {id})", "SetFlag<HardEvent::{event}>({id})", "`set_flag {event}, {id}`"
    ),
    "wait_flag_id": Spellings(
        "wait_flag({event}, {id})", "WaitFlag<HardEvent::{event}>({id})", "`wait_flag {event}, {id}`"
    ),
    "pipe_barrier": Spellings("pipe_barrier(PIPE_{pipe})", "PipeBarrier<PIPE_{pipe}>()", "`barrier {pipe}`"),
    "sync_all": Spellings("sync_all()", "SyncAll()", "`sync_all`"),
    "set_value": Spellings("set_value", "SetValue"),
    "data_copy_pad": Spellings("DataCopyPad (data_copy_pad)", "DataCopyPad", "DataCopyPad (`copy_pad`)"),
    "adds": Spellings("adds", "Adds"),
    "set_deq_scale": Spellings("Call set_deq_scale(1.0)", "Call SetDeqScale(half(1))", "Add `set_deq_scale scale=1`"),
    "set_mask_norm": Spellings("Call set_mask_norm() first", "Call SetMaskNorm() first", "Leave out `counter=true`"),
    "set_ctrl_spr": Spellings("set_ctrl_spr", "SetCtrlSpr"),
    "set_saturation_flag": Spellings("set_saturation_flag", "SetSaturationFlag"),
    "init_buffer": Spellings("init_buffer", "InitBuffer"),
    "init_buf_pool": Spellings("init_buf_pool", "InitBufPool"),
    "alloc_tensor": Spellings("alloc_tensor", "AllocTensor"),
    "free_tensor": Spellings("free_tensor", "FreeTensor"),
    "enque": Spellings("enque", "EnQue"),
    "deque": Spellings("deque", "DeQue"),
    "destroy": Spellings("destroy()", "Destroy()"),
    "get_size": Spellings("get_size()", "GetSize()"),
    "buf_offset": Spellings("buf_offset", "bufOffset"),
}


class CallName(str):
    """A fact that is a key of `CALLS`, and so is spelt for the language."""


class Title(str):
    """A fact that names an instruction, for which C++ has a name of its own."""

    in_cpp = ""

    def called(self, in_cpp: str) -> "Title":
        self.in_cpp = in_cpp
        return self


class _Fields(dict[str, object]):
    def __init__(self, facts: Mapping[str, object], language: Language) -> None:
        super().__init__(facts)
        self._language = language
        self.update({name: self[fact] for name, fact in facts.items() if isinstance(fact, CallName)})
        if language == "cpp":
            self.update({name: fact.in_cpp or fact for name, fact in facts.items() if isinstance(fact, Title)})

    def __missing__(self, call: str) -> str:
        spelling: str = getattr(CALLS[call], self._language) or CALLS[call].python
        return spelling.format_map(self)


def worded(template: str, facts: Mapping[str, object], language: Language) -> str:
    return template.format_map(_Fields(facts, language))
