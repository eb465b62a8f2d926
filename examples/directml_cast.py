"""An NHWC image of uint8 to an NCHW tensor of float16, through DirectML's cast. Strides do the transposing.

npusim run examples/directml_cast.py
"""

import sys

import numpy as np

from npusim.frontends import directml as dml

N, C, H, W = SIZES = 1, 3, 224, 224


def tensor(data_type, strides=None):
    total = dml.DMLCalcBufferTensorSize(data_type, 4, SIZES, strides)
    desc = dml.DML_BUFFER_TENSOR_DESC(data_type, dml.DML_TENSOR_FLAG_NONE, 4, SIZES, strides, total)
    return dml.DML_TENSOR_DESC(dml.DML_TENSOR_TYPE_BUFFER, desc)


def binding(buffer):
    return dml.DML_BINDING_DESC(dml.DML_BINDING_TYPE_BUFFER, dml.DML_BUFFER_BINDING(buffer, 0, buffer.size))


def main():
    _, device = dml.DMLCreateDevice(dml.DML_FEATURE_LEVEL_3_0)

    def made(result, thing):
        return thing if result == dml.S_OK else sys.exit(device.message)

    cast = dml.DML_CAST_OPERATOR_DESC(
        InputTensor=tensor(dml.DML_TENSOR_DATA_TYPE_UINT8, strides=(H * W * C, 1, W * C, C)),
        OutputTensor=tensor(dml.DML_TENSOR_DATA_TYPE_FLOAT16),
    )
    op = made(*device.CreateOperator(dml.DML_OPERATOR_DESC(dml.DML_OPERATOR_CAST, cast)))
    compiled = made(*device.CompileOperator(op, dml.DML_EXECUTION_FLAG_NONE))

    commands, recorder = dml.CommandList(), made(*device.CreateCommandRecorder())
    initialiser = made(*device.CreateOperatorInitializer([compiled]))
    table = made(*device.CreateBindingTable(dml.DML_BINDING_TABLE_DESC(initialiser)))
    recorder.RecordDispatch(commands, initialiser, table)

    image = np.random.default_rng(0).integers(0, 256, (N, H, W, C), dtype=np.uint8)
    source, target = dml.Buffer(image), dml.Buffer(cast.OutputTensor.Desc.TotalTensorSizeInBytes)
    table.Reset(dml.DML_BINDING_TABLE_DESC(compiled))
    table.BindInputs([binding(source)])
    table.BindOutputs([binding(target)])
    recorder.RecordDispatch(commands, compiled, table)
    launches = commands.Execute()
    made(device.GetDeviceRemovedReason(), None)

    np.testing.assert_array_equal(target.Map().view(np.float16).reshape(SIZES), image.transpose(0, 3, 1, 2))
    print(f"{image.size:,} values match NumPy, after: {', '.join(launch.program.name for launch in launches)}")


if __name__ == "__main__":
    main()
