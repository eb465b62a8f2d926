"""The folders that other tools load: which schemes each holds, how it stores a weight, and how it describes itself."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from npusim.errors import UsageError
from npusim.files import Entry
from npusim.files.models import ASCEND_DESCRIPTION, CONFIG
from npusim.numerics import DType, TypedArray
from npusim.numerics.formats import float4_e2m1, float32, int4, int8, int32, int64, uint8
from npusim.numerics.scaled import ScaledTensor
from npusim.operators.quantisers import Scheme
from npusim.studies.models.layers import TIED_HEADS, is_linear, layer_of
from npusim.studies.models.packing import packed, packed_shape

Documents = dict[str, dict[str, Any]]  # JSON, by the file's name
_FUSED = re.compile(r"(q|k|v)(?=_proj\.weight$)|(gate|up)(?=_proj\.weight$)")


@dataclass(frozen=True)
class Format(ABC):
    """`chosen` are the quantised weights, with their output channels first, and `kept` the other tensors."""

    scheme: Scheme
    chosen: Sequence[Entry]
    kept: Sequence[Entry]

    name: ClassVar[str]
    schemes: ClassVar[Mapping[str, str]]  # by type and kind of scale: what the format calls it
    stem: ClassVar[str] = "model"
    scale_suffix: ClassVar[str] = "_scale"

    def __post_init__(self) -> None:
        kept_names = {entry.name for entry in self.kept}
        for weight in self.chosen:
            if taken := kept_names.intersection(entry.name for entry in self.entries(weight)):
                raise UsageError(
                    f"The model has a tensor {min(taken)!r} already, and {weight.name!r} needs that name once it is "
                    "quantised. Use the original model, or leave the weight out with --exclude."
                )

    @classmethod
    def check_holds(cls, scheme: Scheme) -> None:
        if not cls.holds(scheme):
            others = [name for name, other in FORMATS.items() if other.holds(scheme)]
            way_out = f"Use --format {' or '.join(others)}." if others else "No format does; leave out --output."
            what = str(scheme) if scheme.symmetric else f"asymmetric {scheme}"
            raise UsageError(f"The format {cls.name} does not hold {what}. {way_out}")

    @classmethod
    def holds(cls, scheme: Scheme) -> bool:
        is_plain = scheme.symmetric and scheme.axis == -1 and (scheme.kind != "mx" or scheme.size == (32,))
        return is_plain and f"{scheme.dst}/{scheme.kind}" in cls.schemes

    @property
    def label(self) -> str:
        return self.schemes[f"{self.scheme.dst}/{self.scheme.kind}"]

    @property
    def word(self) -> DType:
        """The type that the codes are stored in."""
        return uint8 if self.scheme.dst is float4_e2m1 else self.scheme.dst

    def entries(self, weight: Entry) -> list[Entry]:
        """What is stored for a weight: its codes, its scales, and whatever else the format wants."""
        scale_shape = self.scheme.blocks(weight.shape)[1]
        if self.scheme.kind == "row":
            scale_shape = (*scale_shape, 1)
        scale = Entry(weight.name + self.scale_suffix, uint8 if self.scheme.kind == "mx" else float32, scale_shape)
        shape = packed_shape(weight.shape, self.scheme.dst, self.word) if self.word in (uint8, int32) else weight.shape
        return [Entry(weight.name, self.word, shape), scale]

    def tensors(self, weight: Entry, scaled: ScaledTensor) -> list[TypedArray]:
        """One for each of its entries."""
        codes, scale = scaled.codes, self.entries(weight)[1]
        if self.word in (uint8, int32):
            codes = packed(codes, self.word)
        return [codes, TypedArray.from_codes(scaled.scale.flat_codes(), scale.dtype, scale.shape)]

    def kept_type(self, entry: Entry) -> DType:
        return entry.dtype

    @abstractmethod
    def documents(self, config: dict[str, Any]) -> Documents: ...

    def warnings(self) -> Iterator[str]:
        """What a loader will refuse or misread."""
        if others := [entry.name for entry in self.chosen if not is_linear(entry)]:
            yield f"Loaders expect scales only on Linear weights, and {others[0]!r} does not look like one."
        fused = {_fused_name(entry.name) for entry in self.chosen} & {_fused_name(entry.name) for entry in self.kept}
        if fused:
            yield f"vLLM fuses the layers {min(fused)!r}, and refuses them unless all or none are quantised."

    def _float_layers(self) -> list[str]:
        """The Linear layers that are not quantised. A loader would give any that is missing here random scales."""
        layers = {*TIED_HEADS, *(layer_of(entry.name) for entry in self.kept if is_linear(entry))}
        return sorted(layers - {layer_of(entry.name) for entry in self.chosen})


def _fused_name(name: str) -> str:
    return _FUSED.sub(lambda match: "{q,k,v}" if match[1] else "{gate,up}", name)


class CompressedTensors(Format):
    name = "compressed-tensors"
    schemes: ClassVar[Mapping[str, str]] = {
        "int8/row": "int-quantized",
        "int8/tensor": "int-quantized",
        "int8/group": "pack-quantized",
        "int4/row": "pack-quantized",
        "int4/group": "pack-quantized",
        "float8_e4m3fn/row": "float-quantized",
        "float8_e4m3fn/tensor": "float-quantized",
        "float8_e4m3fn/group": "float-quantized",
        "float8_e4m3fn/block": "float-quantized",
        "float8_e4m3fn/mx": "mxfp8-quantized",
        "float4_e2m1/mx": "mxfp4-pack-quantized",
    }

    @property
    def word(self) -> DType:
        return int32 if self.label == "pack-quantized" else super().word

    @property
    def _quantises_activations(self) -> bool:
        return self.scheme.dst.bits == 8 and self.scheme.kind in ("row", "tensor")

    @property
    def _transformers_merges_experts(self) -> bool:
        """It takes them packed, or as floats whose scales broadcast."""
        return self.word is not self.scheme.dst or (self.scheme.dst.is_float and self.scheme.kind in ("row", "tensor"))

    def entries(self, weight: Entry) -> list[Entry]:
        if self.scheme.kind == "mx" and weight.shape[-1] % 32:
            raise UsageError(
                f"compressed-tensors needs MX blocks of 32 to divide the rows, but {weight.name!r} has rows of "
                f"{weight.shape[-1]:,}. Leave it out with --exclude, or use --format ascend."
            )
        codes, scale = super().entries(weight)
        if self.word is self.scheme.dst:
            return [codes, scale]
        entries = [replace(codes, name=f"{weight.name}_packed"), scale]
        return [*entries, Entry(f"{weight.name}_shape", int64, (len(weight.shape),))] if self.word is int32 else entries

    def tensors(self, weight: Entry, scaled: ScaledTensor) -> list[TypedArray]:
        tensors = super().tensors(weight, scaled)
        return [*tensors, TypedArray(np.array(weight.shape, np.int64), int64)] if self.word is int32 else tensors

    def documents(self, config: dict[str, Any]) -> Documents:
        scheme = self.scheme
        numbers = {"num_bits": scheme.dst.bits, "type": "float" if scheme.dst.is_float else "int", "symmetric": True}
        strategy = {"row": "channel", "mx": "group"}.get(scheme.kind, scheme.kind)
        weights = numbers | {"strategy": strategy, "dynamic": False}
        if strategy == "group":
            weights["group_size"] = scheme.size[0]
        if strategy == "block":
            weights["block_structure"] = list(scheme.size)
        if scheme.kind == "mx":
            weights["scale_dtype"] = "torch.uint8"
        activations = numbers | {"strategy": "token", "dynamic": True} if self._quantises_activations else None
        group = {"targets": ["Linear"], "weights": weights, "input_activations": activations, "format": self.label}
        description = {
            "quant_method": "compressed-tensors",
            "format": self.label,
            "quantization_status": "compressed",
            "ignore": self._float_layers(),
            "config_groups": {"group_0": group},
        }
        return {CONFIG: config | {"quantization_config": description}}

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        experts = [entry.name for entry in self.chosen if ".experts." in entry.name]
        if experts and not self._transformers_merges_experts:
            yield (
                f"transformers does not load experts, such as {experts[0]!r}, as {self.scheme}. For that loader, use "
                "int8 or int4 by group, or float8_e4m3fn by row."
            )
        if self.label == "pack-quantized":
            yield f"vllm-ascend loads {self.scheme} from compressed-tensors only for mixture-of-experts layers."
        elif self.scheme.kind != "row":
            other = " Use --format ascend for it." if Ascend.holds(self.scheme) else ""
            yield f"vllm-ascend does not load {self.scheme} from compressed-tensors, though transformers does.{other}"


class Ascend(Format):
    """As msmodelslim describes it. No loader for it runs without a card, so npusim's folders were never loaded."""

    name = "ascend"
    stem = "quant_model_weights"
    schemes: ClassVar[Mapping[str, str]] = {
        "int8/row": "W8A8_DYNAMIC",
        "int8/group": "W8A16",
        "int4/row": "W4A4_DYNAMIC",
        "float8_e4m3fn/row": "WFP8AFP8_DYNAMIC",
        "float8_e4m3fn/mx": "W8A8_MXFP8",
        "float4_e2m1/mx": "W4A4_MXFP4",
    }

    @property
    def word(self) -> DType:
        return int8 if self.scheme.dst is int4 else super().word

    def entries(self, weight: Entry) -> list[Entry]:
        codes, scale = super().entries(weight)
        if self.scheme.kind == "mx":
            return [codes, scale]
        return [codes, scale, replace(scale, name=f"{weight.name}_offset")]

    def tensors(self, weight: Entry, scaled: ScaledTensor) -> list[TypedArray]:
        codes, scale = super().tensors(weight, scaled)
        if codes.dtype is int4:  # one to a byte
            codes = TypedArray(((codes.flat_codes() << 4).view(np.int8) >> 4).reshape(codes.shape), int8)
        if self.scheme.kind == "mx":
            return [codes, scale]
        return [codes, scale, TypedArray(np.zeros(scale.shape, np.float32), float32)]

    def kept_type(self, entry: Entry) -> DType:
        layer, _, leaf = entry.name.rpartition(".")
        is_quantised_bias = leaf == "bias" and any(each.name == f"{layer}.weight" for each in self.chosen)
        return float32 if is_quantised_bias else entry.dtype

    def documents(self, config: dict[str, Any]) -> Documents:
        header = {
            "version": "1.0.0",
            "model_quant_type": self.label,
            "group_size": self.scheme.size[0] if self.scheme.size else 0,
            "metadata": {},
            "optional": {},
        }
        labels = {entry.name: "FLOAT" for entry in self.kept}
        labels |= {entry.name: self.label for weight in self.chosen for entry in self.entries(weight)}
        return {ASCEND_DESCRIPTION: header | labels} | ({CONFIG: config} if config else {})

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if self.label == "W8A16":
            yield "vllm-ascend loads W8A16 only with a scale for each row, not for groups. Use --scale row."
        if self.label == "WFP8AFP8_DYNAMIC":
            yield f"vllm-ascend knows these tensors as W8A8FP8_DYNAMIC. Change the label in {ASCEND_DESCRIPTION}."


class BlockFloat8(Format):
    """DeepSeek's layout."""

    name = "fp8"
    scale_suffix = "_scale_inv"  # which multiplies all the same
    schemes: ClassVar[Mapping[str, str]] = {"float8_e4m3fn/block": "e4m3"}

    def documents(self, config: dict[str, Any]) -> Documents:
        description = {
            "quant_method": "fp8",
            "fmt": self.label,
            "activation_scheme": "dynamic",
            "weight_block_size": list(self.scheme.size),
            "modules_to_not_convert": self._float_layers(),
        }
        return {CONFIG: config | {"quantization_config": description}}

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if ragged := [entry for entry in self.chosen if self._has_ragged_blocks(entry)]:
            yield (
                f"{len(ragged):,} weights have ragged blocks, such as {ragged[0].name!r} {ragged[0].shape}. "
                "transformers loads those wrongly from this format, and says nothing. Use --format compressed-tensors."
            )
        yield "vllm-ascend does not load the fp8 format."

    def _has_ragged_blocks(self, weight: Entry) -> bool:
        axes = zip(weight.shape[-2:], self.scheme.size, strict=True)
        return any(length > block and length % block for length, block in axes)


FORMATS: dict[str, type[Format]] = {each.name: each for each in (CompressedTensors, Ascend, BlockFloat8)}
