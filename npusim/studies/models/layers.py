"""Which of a model's tensors are the weights of Linear layers. A checkpoint has only names and shapes to tell by."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from npusim.errors import UsageError
from npusim.files import Entry

_EMBEDDING = re.compile(
    r"(^|[._])(embed\w*|\w*embeddings?|emb|wte|wpe|shared|relative_attention_bias)(\.weight)?$", re.IGNORECASE
)
_HEAD = re.compile(
    r"(^|\.)(lm_head|embed_out|classifier|score|qa_outputs|vocab_projector|proj_out|(predictions|lm_head)\.decoder)"
    r"\.weight$|^(output|head|fc|head\.fc)\.weight$"
)
# What transformers calls output heads that may share the embeddings' weight, and are then in no checkpoint.
TIED_HEADS = (
    "lm_head",
    "lm_head.decoder",
    "cls.predictions.decoder",
    "embed_out",
    "generator_lm_head",
    "output_projection",
    "proj_out",
    "vocab_projector",
)
_ROUTER = re.compile(r"(^|\.)(gate|router|shared_expert_gate)\.weight$")  # of a mixture of experts
_CONV1D = re.compile(r"(^|\.)(c_attn|q_attn|c_proj|c_fc)\.weight$")


def layer_of(name: str) -> str:
    return name.removesuffix(".weight")


def is_embedding(entry: Entry) -> bool:
    return bool(_EMBEDDING.search(entry.name)) and not _HEAD.search(entry.name)


def is_linear(entry: Entry) -> bool:
    return len(entry.shape) == 2 and entry.name.endswith(".weight") and not is_embedding(entry)


def chosen_tensors(entries: Sequence[Entry], include: Sequence[str], exclude: Sequence[str]) -> list[Entry]:
    """The usual ones, with those that `include` matches and without those that `exclude` does.

    A pattern matches a tensor's name or its layer's. Where patterns of both kinds match, the longer wins.
    """
    floats = [entry for entry in entries if entry.dtype.is_float and entry.dtype.bits >= 16 and entry.size]
    for pattern in (*include, *exclude):
        if not any(_matches(entry, pattern) for entry in floats):
            example = f" One is called {floats[-1].name!r}; * stands for any text." if floats else ""
            raise UsageError(f"The pattern {pattern!r} matches no float tensor.{example}")
    has_layers = any(entry.name.endswith(".weight") for entry in entries)

    def is_usual(entry: Entry) -> bool:
        if len(entries) == 1:
            return True
        if not has_layers:
            return len(entry.shape) >= 2 and not is_embedding(entry)
        return is_linear(entry) and not _HEAD.search(entry.name) and not _ROUTER.search(entry.name)

    def is_chosen(entry: Entry) -> bool:
        wanted, unwanted = (_longest_match(entry, patterns) for patterns in (include, exclude))
        return wanted > unwanted or (not unwanted and is_usual(entry))

    return [entry for entry in floats if is_chosen(entry)]


def _matches(entry: Entry, pattern: str) -> bool:
    return fnmatchcase(entry.name, pattern) or fnmatchcase(layer_of(entry.name), pattern)


def _longest_match(entry: Entry, patterns: Sequence[str]) -> int:
    return max((len(pattern) for pattern in patterns if _matches(entry, pattern)), default=0)


def transposed_names(entries: Sequence[Entry]) -> set[str]:
    """GPT-2's Conv1D layers hold [in, out]. Other models use the same names, but their c_attn is not the wider way."""
    named = [entry for entry in entries if len(entry.shape) == 2 and _CONV1D.search(entry.name)]
    widening = [entry for entry in named if entry.name.endswith(("c_attn.weight", "c_fc.weight"))]
    if widening and all(entry.shape[1] > entry.shape[0] for entry in widening):
        return {entry.name for entry in named}
    return set()
