"""The C++ examples of the vendor's pages, as they are printed there."""

import ml_dtypes
import numpy as np
import pytest

import npusim

WRAPPER = """
#include "kernel_operator.h"
template <typename T>
__aicore__ inline void Around(GM_ADDR x, GM_ADDR y, bool isFirst) {{
    AscendC::GlobalTensor<T> source;
    AscendC::GlobalTensor<float> target;
    source.SetGlobalBuffer((__gm__ T*)x);
    target.SetGlobalBuffer((__gm__ float*)y);
    AscendC::LocalTensor<T> srcLocal(AscendC::TPosition::VECIN, 0, 64);
    AscendC::LocalTensor<float> dstLocal(AscendC::TPosition::VECOUT, 256, 32);
    uint32_t bufferSize = 32;
    AscendC::DataCopy(srcLocal, source, 64);
    if (isFirst) {{
{first}
    }} else {{
{second}
    }}
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(target, dstLocal, 32);
}}
__global__ void from_bfloat16(GM_ADDR x, GM_ADDR y) {{ Around<bfloat16_t>(x, y, true); }}
__global__ void from_float4(GM_ADDR x, GM_ADDR y) {{ Around<fp4x2_e1m2_t>(x, y, false); }}
__global__ void reinterpreted(GM_ADDR src_gm) {{
    AscendC::TPipe pipe;
    AscendC::TQue<AscendC::TPosition::VECIN, 1> inQueueX;
    pipe.InitBuffer(inQueueX, 1, 1024);
{third}
    for (int i = 0; i < 32; i++) AscendC::printf("%d\\n", interpreTensor.GetValue(i));
}}
"""


def page(shared, name):
    return (shared / "reference" / "api-pages" / name).read_text(encoding="utf-8")


def from_to(text, first, last):
    start = text.index(first)
    return text[start : text.index(last, start) + len(last)]


@pytest.fixture(scope="module")
def fragments(shared, tmp_path_factory):
    scalar, reinterpret = page(shared, "scalar-cast.txt"), page(shared, "reinterpret-cast.txt")
    path = tmp_path_factory.mktemp("pages") / "fragments.cpp"
    first = from_to(scalar, "float fValue = AscendC::Cast(", "32);")
    second = from_to(scalar, "float fValue = AscendC::Cast<T", "bufferSize);")
    third = from_to(reinterpret, "uint64_t dataSize", "ReinterpretCast<int16_t>();").replace("\n...\n", "\n")
    path.write_text(WRAPPER.format(first=first, second=second, third=third))
    return npusim.load_kernels(path, chip="atlas-350")


def test_scalar_cast(fragments):
    y = np.zeros(32, np.float32)
    fragments.from_bfloat16[1](np.resize(np.array([21.375, 74, 57.25], ml_dtypes.bfloat16), 64), y)
    assert set(y) == {21.375}
    fragments.from_float4[1](np.full(32, 0b10001111, np.uint8), y)
    assert set(y) == {-1.75}


def test_reinterpret_cast(fragments, capsys):
    fragments.reinterpreted[1](np.arange(256, dtype=np.int32))
    printed = [int(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert printed == [half for whole in range(16) for half in (whole, 0)]


def test_aclnn_cast(shared, cli, tmp_path):
    text = page(shared, "aclnn-cast.txt")
    (tmp_path / "page.cpp").write_text(text[text.index("#include") :], encoding="utf-8")
    run = cli("run", "page.cpp")
    assert run.exit_code == 0
    assert run.stdout.splitlines()[:8] == [f"result[{index}] is: {index}.100000" for index in range(8)]
