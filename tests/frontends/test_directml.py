"""DirectML's cast against its API page, sentence by sentence, and against NumPy."""

import dataclasses
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.frontends import directml as dml
from tests.frontends.strided import faults_of, in_range_values, shapes, views

NARROW = {"float32", "float16", "int16", "int8", "uint16", "uint8"}
WIDE = NARROW | {"int64", "int32", "uint64", "uint32"}
ALL = sorted(WIDE | {"float64"})
TIERS = [
    ("1_0 2_0 2_1", [4], NARROW),
    ("3_0", [4], WIDE),
    ("3_1 4_0", range(1, 9), WIDE),
    ("4_1 5_0 5_1 5_2 6_0 6_1 6_2 6_3 6_4", range(1, 9), set(ALL)),
]
SIZES = (1, 1, 2, 3)


def code(name):
    return dml.DML_TENSOR_DATA_TYPE[f"DML_TENSOR_DATA_TYPE_{name.upper()}"]


def tensor(dtype, sizes=SIZES, strides=None, **fields):
    total = dml.DMLCalcBufferTensorSize(code(dtype), len(sizes), sizes, strides)
    desc = dml.DML_BUFFER_TENSOR_DESC(code(dtype), dml.DML_TENSOR_FLAG_NONE, len(sizes), sizes, strides, total, 0)
    return dml.DML_TENSOR_DESC(dml.DML_TENSOR_TYPE_BUFFER, dataclasses.replace(desc, **fields))


def create(device, source, out):
    return device.CreateOperator(dml.DML_OPERATOR_DESC(dml.DML_OPERATOR_CAST, dml.DML_CAST_OPERATOR_DESC(source, out)))


def bound(buffer, offset=0, size=None):
    binding = dml.DML_BUFFER_BINDING(buffer, offset, buffer.size - offset if size is None else size)
    return [dml.DML_BINDING_DESC(dml.DML_BINDING_TYPE_BUFFER, binding)]


class Cast:
    """A compiled cast with its table, recorder and command list."""

    def __init__(self, source, out, initialise=True, owned=None):
        _, self.device = dml.DMLCreateDevice()
        result, op = create(self.device, source, out)
        assert result == dml.S_OK, self.device.message
        _, self.compiled = self.device.CompileOperator(op, dml.DML_EXECUTION_FLAG_NONE)
        self.commands, (_, self.recorder) = dml.CommandList(), self.device.CreateCommandRecorder()
        _, initialiser = self.device.CreateOperatorInitializer([self.compiled])
        _, self.table = self.device.CreateBindingTable(dml.DML_BINDING_TABLE_DESC(initialiser))
        if initialise:
            self.table.BindInputs(owned)
            self.recorder.RecordDispatch(self.commands, initialiser, self.table)
            self.commands.Execute()
            self.commands.Reset()
        self.table.Reset(dml.DML_BINDING_TABLE_DESC(self.compiled))

    def record(self, inputs, outputs):
        for bind, bindings in ((self.table.BindInputs, inputs), (self.table.BindOutputs, outputs)):
            if bindings is not None:
                bind(bindings)
        self.recorder.RecordDispatch(self.commands, self.compiled, self.table)
        return self.commands


def supports(device, data_type):
    query = dml.DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT(data_type)
    result, data = device.CheckFeatureSupport(dml.DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, query)
    assert result == dml.S_OK
    return data.IsSupported


def test_constants_and_fields_are_the_headers():
    assert (dml.DML_OPERATOR_CAST, dml.DML_FEATURE_LEVEL_4_1, dml.E_INVALIDARG) == (61, 0x4100, 0x80070057)
    assert [code(name) for name in ("float32", "uint8", "int8", "float64", "int64")] == [1, 5, 8, 9, 11]
    assert [field.name for field in dataclasses.fields(dml.DML_CAST_OPERATOR_DESC)] == ["InputTensor", "OutputTensor"]


@pytest.mark.parametrize("src", ALL)
def test_each_element_is_cast_to_the_outputs_type(src):
    for dst in ALL:
        x = in_range_values(6, src, dst, 0)
        source, target = dml.Buffer(x), dml.Buffer(48)
        Cast(tensor(src), tensor(dst)).record(bound(source), bound(target)).Execute()
        assert np.array_equal(target.Map().view(dst)[:6], x.astype(dst))
        assert source.Map()[: x.nbytes].tobytes() == x.tobytes()  # the page calls it written to, which is a slip


@settings(max_examples=80)
@given(st.data(), shapes.filter(len), st.sampled_from(["atlas-a2", "atlas-350", "atlas-training"]), st.integers(0, 3))
def test_any_strides_agree_with_numpy_and_leave_the_gaps(data, shape, chip, blocks):
    src, dst = data.draw(st.sampled_from(ALL)), data.draw(st.sampled_from(ALL))
    x_size, x_view = data.draw(views(shape, reversible=False, broadcasts=True))
    y_size, y_view = data.draw(views(shape, reversible=False))
    x, y = in_range_values(x_size, src, dst, blocks), np.full(y_size, 77, dst)
    expected = y.copy()
    y_view(expected)[...] = x_view(x).astype(dst)

    def placed(flat, view):
        """A descriptor, and a buffer in which the view's first element is at a multiple of 16 bytes."""
        first = view.ctypes.data - flat.ctypes.data
        margin = -first % 16 + 16 * blocks
        buffer = dml.Buffer(b"\7" * margin + flat.tobytes() + b"\7" * 4)
        strides = [stride // flat.itemsize for stride in view.strides]
        return tensor(flat.dtype.name, shape, strides), buffer, margin, bound(buffer, margin + first)

    (source, _, _, inputs), (out, target, margin, outputs) = placed(x, x_view(x)), placed(y, y_view(y))
    wanted = target.Map().copy()
    wanted[margin : margin + y.nbytes] = expected.view(np.uint8)
    with npusim.device(chip) as device:
        results = Cast(source, out).record(inputs, outputs).Execute()
    assert np.array_equal(target.Map(), wanted)
    assert results == device.results and all(result.cycles > 0 for result in results)
    assert [finding for result in results for finding in result.findings + faults_of(result)] == []


def test_out_of_range_values_follow_aclnn_with_its_findings():
    x, target = np.array([1921, 5001, 3, 4, 5, 6], "i4"), dml.Buffer(8)
    with npusim.device("atlas-a2"):
        (result,) = Cast(tensor("int32"), tensor("int8")).record(bound(dml.Buffer(x)), bound(target)).Execute()
    assert target.Map().view("i1")[:3].tolist() == [-128, -120, 3]
    assert [(each.kind, each.locations[0].file) for each in result.findings] == [("inexact-range", __file__)]


@pytest.mark.parametrize(("levels", "ranks", "types"), TIERS)
def test_the_four_tiers(levels, ranks, types):
    for level in levels.split():
        _, device = dml.DMLCreateDevice(dml.DML_FEATURE_LEVEL[f"DML_FEATURE_LEVEL_{level}"])
        assert {name for name in ALL if supports(device, code(name))} == types
        for src, dst in itertools.product(ALL, ALL):
            assert create(device, tensor(src), tensor(dst))[0] == (0 if {src, dst} <= types else dml.E_INVALIDARG)
        accepted = [n for n in range(10) if create(device, *[tensor("int8", (2,) * n)] * 2)[0] == dml.S_OK]
        assert accepted == list(ranks)


def test_a_refusal_names_the_level_that_would_do():
    _, device = dml.DMLCreateDevice("2.1")
    create(device, tensor("int32"), tensor("int8"))
    assert "int32 needs feature level 3_0, but the device has 2_1" in device.message
    create(device, *[tensor("int8", (4,))] * 2)
    assert "DimensionCount of 1 needs feature level 3_1" in device.message
    with pytest.raises(npusim.UsageError, match="Unknown feature level '3_2'"):
        dml.DMLCreateDevice("3_2")


def test_the_hardware_must_have_a_type_too():
    without_int64 = {"aclnn.types": "float32 float16 int8"}
    for chip, overrides, types in (
        ("atlas-200i-a2", None, []),
        ("atlas-a2", without_int64, without_int64["aclnn.types"].split()),
    ):
        with npusim.device(chip, overrides=overrides):
            _, device = dml.DMLCreateDevice()
        assert {name for name in ALL if supports(device, code(name))} == set(types)
        assert create(device, tensor("int64"), tensor("float32")) == (dml.E_INVALIDARG, None)
        assert f"{chip} has none for int64" in device.message


def test_other_feature_queries():
    _, device = dml.DMLCreateDevice(0x4000)

    def best(*levels):
        query = dml.DML_FEATURE_QUERY_FEATURE_LEVELS(len(levels), levels)
        return device.CheckFeatureSupport(dml.DML_FEATURE_FEATURE_LEVELS, query)

    assert best(0x1000, 0x5000, 0x3100) == (dml.S_OK, dml.DML_FEATURE_DATA_FEATURE_LEVELS(0x3100))
    assert best() == best(0x6000) == device.CheckFeatureSupport(0, None) == (dml.E_INVALIDARG, None)
    assert device.CheckFeatureSupport(7, None) == (dml.DXGI_ERROR_UNSUPPORTED, None)
    assert not supports(device, dml.DML_TENSOR_DATA_TYPE_UNKNOWN)


@pytest.mark.parametrize(
    ("dtype", "sizes", "strides", "size"),
    [("float16", [3], None, 8), ("uint8", [2, 3], [10, 2], 16), ("float64", [5, 2], [0, 1], 16)],
)
def test_the_least_size(dtype, sizes, strides, size):
    assert dml.DMLCalcBufferTensorSize(code(dtype), len(sizes), sizes, strides) == size


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (tensor("float16", (1, 2, 3)), "keeps DimensionCount and Sizes"),
        (tensor("float16", (1, 1, 3, 2)), "InputTensor is [1, 1, 2, 3] and OutputTensor [1, 1, 3, 2]"),
        (tensor("float16", (1, 0, 2, 3)), "no size may be 0"),
        (tensor("int8", TotalTensorSizeInBytes=6), "is 6, but its sizes and strides need 8"),
        (tensor("int8", Strides=(1, 1, 8, 1)), "need 12"),
        (tensor("int8", Strides=(6, 6, -3, 1)), "unsigned 32-bit number, not -3"),
        (tensor("int8", Sizes=(2, 3)), "Sizes has 2 items, but DimensionCount is 4"),
        (tensor("int8", Sizes=None), "Sizes has 0 items"),
        (tensor("int8", strides=(0, 0, 0, 1)), "elements overlap"),
        (tensor("int8", strides=(0, 0, 2, 1)), "elements overlap"),
        (tensor("int8", strides=(0, 0, 2**32 - 3, 1)), "spans 4,294,967,296 elements"),
        (tensor("float32", GuaranteedBaseOffsetAlignment=24), "power of two"),
        (tensor("float32", GuaranteedBaseOffsetAlignment=2), "at least 4"),
        (tensor("int8", DataType=dml.DML_TENSOR_DATA_TYPE_UNKNOWN), "DML_TENSOR_DATA_TYPE_UNKNOWN"),
        (tensor("int8", Flags=2), "Flags is 2"),
        (tensor("int8", Flags=dml.DML_TENSOR_FLAG_OWNED_BY_DML), "inputs only"),
        (dml.DML_TENSOR_DESC(dml.DML_TENSOR_TYPE_INVALID, tensor("int8").Desc), "DML_TENSOR_TYPE_BUFFER"),
        (tensor("int8").Desc, "must be a DML_TENSOR_DESC"),
        (None, "OutputTensor is null"),
    ],
)
def test_a_bad_descriptor_is_e_invalidarg_with_the_cause(out, cause):
    _, device = dml.DMLCreateDevice()
    assert create(device, tensor("float32"), out) == (dml.E_INVALIDARG, None)
    assert cause in device.message and device.GetDeviceRemovedReason() == dml.S_OK


def test_output_axes_may_interleave_without_overlapping():
    assert create(dml.DMLCreateDevice()[1], tensor("float32"), tensor("int8", strides=(0, 0, 3, 2)))[0] == dml.S_OK


def test_other_misuse_of_the_device():
    device, other = dml.DMLCreateDevice()[1], dml.DMLCreateDevice()[1]
    _, op = create(device, tensor("float32"), tensor("int8"))
    for result, _ in (
        device.CreateOperator(dml.DML_OPERATOR_DESC(dml.DML_OPERATOR_INVALID, dml.DML_CAST_OPERATOR_DESC())),
        device.CompileOperator(None),
        device.CompileOperator(op, 64),
        other.CompileOperator(op),
        device.CreateOperatorInitializer([op]),
        device.CreateBindingTable(dml.DML_BINDING_TABLE_DESC(op)),
    ):
        assert result == dml.E_INVALIDARG


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (lambda y: bound(y, 8), "Offset 8, which is no multiple of 32"),
        (lambda y: bound(y, 16), "no multiple of 32"),
        (lambda y: bound(y, 0, 8), "SizeInBytes of 8"),
        (lambda y: bound(y, 64, 12), "bytes 64 to 76 of a buffer of 64"),
        (lambda y: bound(y) * 2, "one output, not 2"),
        (lambda y: [dml.DML_BINDING_DESC()], "DML_BINDING_TYPE_BUFFER"),
        (lambda y: bound(y.Map()), "must be a Buffer"),
        (lambda y: None, "output is not bound"),
    ],
)
def test_a_bad_binding_removes_the_device(outputs, cause):
    cast, target = Cast(tensor("float32"), tensor("float16", GuaranteedBaseOffsetAlignment=32)), dml.Buffer(64)
    source = bound(dml.Buffer(np.ones(6, "f4")))
    with pytest.warns(UserWarning, match="removed the device") as warned:
        assert cast.record(source, outputs(target)).Execute() == []
    assert [warning.filename for warning in warned] == [__file__]
    assert cast.device.GetDeviceRemovedReason() == dml.E_INVALIDARG and cause in cast.device.message
    assert cast.record(source, bound(target)).Execute() == [] and not target.Map().any()
    assert create(cast.device, tensor("int8"), tensor("int8")) == (dml.DXGI_ERROR_DEVICE_REMOVED, None)


def test_every_binding_is_aligned_to_16():
    cast = Cast(tensor("float32"), tensor("float16"))
    with pytest.warns(UserWarning, match="InputTensor is bound at Offset 4, which is no multiple of 16"):
        cast.record(bound(dml.Buffer(64), 4), bound(dml.Buffer(64)))


def test_an_operator_must_be_initialised():
    cast = Cast(tensor("float32"), tensor("float16"), initialise=False)
    with pytest.warns(UserWarning, match="not initialised"):
        assert cast.record(bound(dml.Buffer(24)), bound(dml.Buffer(12))).Execute() == []


def test_data_is_read_when_the_list_is_executed():
    source, target = dml.Buffer(24), dml.Buffer(12)
    commands = Cast(tensor("float32"), tensor("float16")).record(bound(source), bound(target))
    for value in (1, 2):
        source.Map().view("f4")[:] = value
        commands.Execute()
        assert target.Map().view("f2").tolist() == [value] * 6


@pytest.mark.filterwarnings("ignore:.*removed the device")
def test_an_owned_input_is_taken_at_initialisation():
    source, target = dml.Buffer(np.arange(6, dtype="f4")), dml.Buffer(12)
    array = dml.DML_BUFFER_ARRAY_BINDING(1, [dml.DML_BUFFER_BINDING(source, 0, 24)])
    descs = tensor("float32", Flags=dml.DML_TENSOR_FLAG_OWNED_BY_DML), tensor("float16")
    cast = Cast(*descs, owned=[dml.DML_BINDING_DESC(dml.DML_BINDING_TYPE_BUFFER_ARRAY, array)])
    source.Map()[:] = 0
    cast.record([dml.DML_BINDING_DESC(dml.DML_BINDING_TYPE_NONE)], bound(target)).Execute()
    assert target.Map().view("f2").tolist() == list(range(6))
    cast.record(bound(source), bound(target))
    assert "only the initialiser binds it" in cast.device.message
    assert "initialiser needs BindInputs" in Cast(*descs).device.message


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "directml_cast.py"), run_name="__main__")
    assert capsys.readouterr().out == "150,528 values match NumPy, after: gather, cast\n"
