"""The manuals' worked examples, and their table of types."""

import itertools
import re

import numpy as np
import pytest

import npusim
from npusim.isa import TABLE, Repeats, SetControl, SetDeqScale, Stride, vector_instruction
from npusim.isa.legality import listed_types
from npusim.isa.rows.fused_casts import scale_word
from npusim.numerics import TYPES
from npusim.numerics.formats import STORED_TYPES
from tests.isa.bench import Bench
from tests.isa.test_table import example as legal_example

PRODUCT_OF = {
    "2201": "atlas-a2",
    "3510": "ascend-950",
    "2002": "atlas-inference",
    "1001": "atlas-training",
    "3002": "atlas-200i-a2",
}
# The rows of the calls that the tables name otherwise than C++ does.
ROW_OF = {
    "Compare(to register)": "compare_to_register",
    "GatherMask": "gather_pattern",
    "ReduceRepeat<SUM>": "whole_reduce_sum",
    "ReduceRepeat<MAX>": "whole_reduce_max",
    "ReduceRepeat<MIN>": "whole_reduce_min",
    "ReduceDataBlock": "block_reduce_sum",
    "ReduceDataBlock<SUM>": "block_reduce_sum",
    "ReduceDataBlock<MAX>": "block_reduce_max",
    "ReduceDataBlock<MIN>": "block_reduce_min",
    "ReducePairElem": "pair_reduce_sum",
    "ReducePairElem<SUM>": "pair_reduce_sum",
    "Transpose(NCHW-NHWC)": "transpose_layout",
    "TransDataTo5HD": "trans_data_to_5hd",
    "Quantize": "adv_quantize",
    "AscendDequant": "adv_dequant",
    "Dequantize": "adv_dequant",
    "AscendAntiQuant": "adv_anti_quant",
    "AntiQuantize": "adv_anti_quant",
    "Broadcast": "adv_broadcast",
    "ReduceMax<AR>": "adv_reduce_max",
    "ReduceSum<AR>": "adv_reduce_sum",
    "ReduceMax<pattern>": "adv_reduce_max",
    "ReduceMin<pattern>": "adv_reduce_min",
    "ReduceSum<pattern>": "adv_reduce_sum",
}


def row_of(call):
    return TABLE[ROW_OF[call]] if call in ROW_OF else next(row for row in TABLE.values() if row.cpp == call)


def fields(text):
    return dict(field.strip().split("=") for field in text.split(";") if field.strip())


def parsed(text, type_name):
    words = [word for item in text.split() for word, _, times in [item.partition("*")] for _ in range(int(times or 1))]
    dtype = TYPES[type_name]
    return np.array([float(word) if dtype.is_float else int(word) for word in words]).astype(dtype.numpy)


class Example:
    """One row of the table on one chip. Tensors are padded with zeros."""

    def __init__(self, entry, chip):
        self.bench, self.call = Bench(chip), entry["instruction"]
        self.parameters, self.inputs = fields(entry["parameters"]), fields(entry["inputs"])
        self.src, self.dst = entry["dtype"].split("->")[0], entry["dtype"].split("->")[-1]

    def tensor(self, name, type_name=None):
        values = parsed(self.inputs.get(name, "0"), type_name or self.src)
        return self.bench.ub(np.concatenate([values, np.zeros(1024, values.dtype)]))

    def run(self, name, *operands, **arguments):
        self.bench.run(self.bench.row(name, *operands, **arguments))

    def outputs(self):
        bench, parameters, row = self.bench, self.parameters, row_of(self.call)
        if row.name == "add_deq_relu":
            bench.run(SetDeqScale(float(parameters.get("scale", 1))))
        if "saturate" in parameters:
            bench.run(SetControl("floats", parameters["saturate"] == "on"))
        first = next(iter(self.inputs.values()), "0")
        count = int(parameters.get("count", parsed(first, self.src).size))
        special = getattr(self, row.name, None)
        if row.name.startswith(("compare", "whole_", "block_", "pair_")):
            special = self.comparison if row.name.startswith("compare") else self.partial_reduction
        return special(row, count) if special else self.plain(row, count)

    def plain(self, row, count, **options):
        parameters = self.parameters
        if parameters.get("position") == "left":
            row = TABLE[f"{row.name}_reversed"]
        named = {"beta": "beta", "min": "low", "max": "high", "scale": "scale", "offset": "offset"}
        takes = {option.name for option in row.options}
        options |= {name: float(parameters[key]) for key, name in named.items() if key in parameters and name in takes}
        if "roundEn" in parameters:
            options["round"] = True
        if row.name == "truncate":
            options["mode"] = parameters["mode"]
        scalar = parsed(parameters.get("scalar", parameters.get("firstValue", "0")), self.src).item()
        operands = {
            role.name: None if role.optional else self.tensor(role.name, self.dst if "dst" in role.name else None)
            for role in row.roles
        }
        self.run(row.name, *operands.values(), extent=count if row.has_count else 0, scalar=scalar, **options)
        return {name: self.bench.values(operand) for name, operand in operands.items() if operand}

    def into(self, name, *sources, dst_type=None, **arguments):
        dst = self.tensor("dst", dst_type or self.dst)
        self.run(name, dst, *sources, **arguments)
        return {"dst": self.bench.values(dst)}

    def repeats(self, *strides):
        words = [int(word, 0) for word in self.parameters.get("mask", "128").split()]
        return Repeats(tuple(words) if len(words) > 1 else words[0], int(self.parameters.get("repeatTime", 1)), strides)

    def comparison(self, row, count):
        mode, sources = self.parameters["mode"].lower(), [self.tensor(name) for name in self.inputs]
        if row.name == "compare_to_register":
            self.run(row.name, *sources, extent=self.repeats(Stride(), Stride()), mode=mode)
            return self.into("get_cmp_mask")
        extent = self.repeats(*[Stride()] * 3) if "mask" in self.parameters else max(count, 128)
        scalar = float(self.parameters.get("scalar", 0))
        found = self.into(row.name, *sources, dst_type="uint8", extent=extent, mode=mode, scalar=scalar)
        return found | {"bits": np.unpackbits(found["dst"], bitorder="little").astype(TYPES[self.dst].numpy)}

    def select(self, row, count):
        sources = [self.tensor("selMask", "uint8"), *(self.tensor(name) for name in self.inputs if "src" in name)]
        extent = self.repeats(*[Stride()] * 3) if "mask" in self.parameters else count
        name = "select_scalar" if "scalar" in self.parameters else "select"
        return self.into(name, *sources, extent=extent, mode=self.parameters["mode"].lower())

    def cast_deq(self, row, count):
        table = self.bench.ub(np.full(16, scale_word(1, 0, False), np.uint64))
        return self.into(row.name, self.tensor("src"), table, extent=count)

    def gather_pattern(self, row, count):
        both = self.tensor("src")
        self.run(row.name, both, both, extent=Repeats(64, 4, (Stride(),)), pattern=2)
        return {"dst": self.bench.values(both), "rsvdCnt": np.float32([self.bench.core.special["kept"]])}

    def reduce_sum(self, row, count):
        extent = self.repeats(Stride()) if "mask" in self.parameters else count
        return self.into(row.name, self.tensor("src"), self.tensor("scratch"), extent=extent)

    def partial_reduction(self, row, count):
        dst = self.into(row.name, self.tensor("src"), extent=self.repeats(Stride(1, 1), Stride()))["dst"]
        return {"dst": dst, "value": dst[0::2], "index": dst[1::2].view(np.uint16).astype(dst.dtype)}

    def brcb(self, row, count):
        return self.into(row.name, self.tensor("src"), extent=self.repeats(Stride()))

    def gather(self, row, count):
        offsets = next(name for name in self.inputs if name != "src")
        return self.into(row.name, self.tensor("src"), self.tensor(offsets, "uint32"), extent=count, base=0)

    scatter = gather

    def gatherb(self, row, count):
        return self.into(row.name, self.tensor("src"), self.tensor("offset", "uint32"), extent=self.repeats(Stride()))

    def de_interleave(self, row, count):
        return self.plain(TABLE["de_interleave_one"] if "src" in self.inputs else row, count)

    def trans_data_to_5hd(self, row, count):
        high, blocks = "dstHighHalf" in self.parameters, tuple(range(16))
        return self.plain(row, count, dst_blocks=blocks, src_blocks=blocks, dst_high_half=high, src_high_half=high)

    def adv_dequant(self, row, count):
        sources = self.tensor("src"), self.tensor("deqScale", "float32"), None
        dst = self.into(row.name, *sources, rows=4, columns=6, pitch=8, group_columns=1)["dst"]
        return {"dst": dst[:32].reshape(4, 8)[:, :6].ravel()}

    def adv_anti_quant(self, row, count):
        sources = self.tensor("src"), self.tensor("scale", self.dst), self.tensor("offset", self.dst), None
        return self.into(row.name, *sources, rows=2, columns=64, group_columns=1)

    def adv_broadcast(self, row, count):
        return self.plain(row, count, src_shape=(16, 1), dst_shape=(16, 16))

    def adv_reduce_max(self, row, count):
        return self.plain(row, count, rows=2, columns=8)

    adv_reduce_sum = adv_reduce_max


def chips_for(entry):
    named, key = entry["architecture"], row_of(entry["instruction"]).key
    types = entry["dtype"].replace("->", ">").replace(">uint8", "" if "Compare" in entry["instruction"] else ">uint8")
    listed = [code for code in PRODUCT_OF if named == "any" or (code in named) != named.startswith("not")]
    chips = [PRODUCT_OF[code] for code in listed if npusim.load_chip(PRODUCT_OF[code]).computes(key, types)]
    return [
        chip for chip in chips if not (key == "select" and chip == "atlas-training" and "TENSOR" in entry["parameters"])
    ]


def test_every_worked_example_is_reproduced(shared_table):
    entries = [
        entry for entry in shared_table("reference/instruction_vectors.csv") if "Reg::" not in entry["instruction"]
    ]
    assert len(entries) > 90
    for entry in entries:
        assert chips_for(entry), entry["instruction"]
        for chip in chips_for(entry):
            example = Example(entry, chip)
            found = example.outputs()
            for name, text in fields(entry["outputs"]).items():
                expected = parsed(text, example.dst).astype(np.float64)
                bound = dict(re.findall(r"(abs|rel)=(\S+)", entry["tolerance"]))
                np.testing.assert_allclose(
                    found[name][: expected.size].astype(np.float64),
                    expected,
                    rtol=float(bound.get("rel", 0)),
                    atol=float(bound.get("abs", 0)),
                    err_msg=f"{entry['instruction']} {entry['parameters']} on {chip}",
                )


@pytest.fixture
def listed(shared_table):
    """The types of each call on each architecture that has it, spelt as in chip files."""
    listed = {}
    for entry in shared_table("reference/instruction_types.csv"):
        if not entry["instruction"].startswith(("Reg::", "GetReduce")):
            types = entry["dtypes"].replace("float32->float32", "float32").replace("e8m0", "e8m0fnu").replace("->", ">")
            listed.setdefault(entry["instruction"], {})[entry["architecture"]] = set(types.split())
    return listed


def test_each_product_takes_the_listed_types_and_no_others(listed):
    for call, by_architecture in listed.items():
        for code, product in PRODUCT_OF.items():
            taken = set(npusim.load_chip(product).arithmetic.get(row_of(call).key, "").replace("*", "").split())
            if call not in ("Dequantize", "AntiQuantize") or code in by_architecture:  # these share an older call's row
                assert taken == by_architecture.get(code, set()), (call, product)


@pytest.mark.parametrize("chip", PRODUCT_OF.values())
def test_a_row_is_refused_for_a_type_that_the_chip_lacks(chip):
    for row in TABLE.values():
        if listed_types in row.checks:
            form = legal_example(row)[0].form
            operands = [
                operand and (operand if role.dtype == "any" else operand.viewed_as(TYPES["complex128"]))
                for role, operand in zip(row.roles, form.operands, strict=True)
            ]
            bench = Bench(chip)
            refusal = bench.refusal(bench.row(row.name, *operands, extent=form.extent, **form.options))
            assert refusal.startswith("unsupported: ") and "but not complex128" in refusal, row.name


def with_types(form, types, chip):
    """The same use of a row on other types, such as `float16` or `float16>int8`. None if it cannot convert."""
    source, _, result = types.partition(">")
    if result and all(role.dtype != "own" for role in form.given):
        return None
    names = {"shared": source, "own": result or source}
    operands = [
        operand.viewed_as(STORED_TYPES[names[role.dtype]]) if operand and role.dtype in names else operand
        for role, operand in zip(form.row.roles, form.operands, strict=True)
    ]
    return vector_instruction(chip, form.row.name, *operands, extent=form.extent, **form.options)


def test_every_form_of_a_call_is_refused_just_where_the_table_lacks_its_types(listed):
    """Each product gets every type that any product takes, so also the calls that it lacks altogether."""
    chips = {code: npusim.load_chip(product) for code, product in PRODUCT_OF.items()}
    by_key = {row_of(call).key: types for call, types in listed.items() if not row_of(call).name.startswith("adv_")}
    outcomes = set()
    for row in TABLE.values():
        if row.key not in by_key or listed_types not in row.checks:
            continue
        form, by_architecture = legal_example(row)[0].form, by_key[row.key]
        for (code, chip), types in itertools.product(chips.items(), set().union(*by_architecture.values())):
            if instruction := with_types(form, types, chip):
                refusals = [fault.message for fault in instruction.faults(chip) if fault.kind == "unsupported"]
                is_refused = any(f"but not {types}." in message for message in refusals)
                assert is_refused == (types not in by_architecture.get(code, ())), (row.name, chip.name, types)
                outcomes.add(is_refused)
    assert outcomes == {False, True}
