"""The Casts inside other operators. `a` is a matrix and `b` a row, so a cast's shape tells which one it converts."""

import pytest

torch = pytest.importorskip("torch")

f16, bf16, f32, i32, i64 = torch.float16, torch.bfloat16, torch.float32, torch.int32, torch.int64
A, B = (4, 8), (8,)


def a(dtype, shape=A):
    return torch.ones(shape, dtype=dtype, device="npu")


def b(dtype):
    return a(dtype, B)


def named(*casts):
    return [(str(src).removeprefix("torch."), str(dst).removeprefix("torch."), shape) for src, dst, shape in casts]


ON_EVERY_CHIP = {
    "add of float32 and float16": (lambda: a(f32) + b(f16), []),
    "mul of bfloat16 and float32": (lambda: a(bf16) * b(f32), []),
    "add in place on float32": (lambda: a(f32).add_(b(f16)), []),
    "add in place on float16": (lambda: a(f16).add_(b(f32)), [(f32, f16, A)]),
    "mul in place on bfloat16": (lambda: a(bf16).mul_(b(f32)), [(f32, bf16, A)]),
    "add with an alpha": (lambda: torch.add(a(f32), b(f16), alpha=2), [(f16, f32, B)]),
    "add of both 16-bit types": (lambda: a(f16) + b(bf16), [(f16, f32, A), (bf16, f32, B)]),
    "mul by an integer tensor": (lambda: a(f16) * b(i32), [(i32, f16, B)]),
    "sub": (lambda: a(f32) - b(f16), [(f16, f32, B)]),
    "sub in place": (lambda: a(f16).sub_(b(f32)), [(f16, f32, A), (f32, f16, A)]),
    "sub with out": (lambda: torch.sub(a(f32), b(f32), out=a(f16)), [(f32, f16, A)]),
    "eq": (lambda: a(i32) == b(i64), [(i32, i64, A)]),
    "eq of one type": (lambda: a(f16) == b(f16), []),
    "where": (lambda: torch.where(a(torch.bool), a(f32), b(f16)), [(f16, f32, B)]),
    "where with a scalar": (lambda: torch.where(a(torch.bool), a(f16), 0.1), []),
    "cat": (lambda: torch.cat([a(f32), a(f16, (2, 8))]), [(f16, f32, (2, 8))]),
    "maximum": (lambda: torch.maximum(a(f32), b(bf16)), [(bf16, f32, B)]),
    "div of int64": (lambda: a(i64) / b(i64), [(i64, f32, A), (i64, f32, B)]),
    "div of int32 by a scalar": (lambda: a(i32) / 2, [(i32, f32, A)]),
    "floor division": (lambda: a(i64) // b(i64), []),
    "integers and an integer scalar": (lambda: a(i32) * 2, []),
    "integers and a float scalar": (lambda: a(i32) * 0.5, [(i32, f32, A)]),
    "a 0-d host tensor": (lambda: a(f16) * torch.tensor(0.1), []),
    "a 0-d card tensor": (lambda: a(f16) * a(f32, ()), [(f32, f16, A)]),
    "sub of a 0-d card tensor": (lambda: a(f16) - a(f32, ()), [(f16, f32, A), (f32, f16, A)]),
    "16 bits and an exact scalar": (lambda: a(f16) + 1.0, []),
    "16 bits times a scalar": (lambda: a(bf16) * 0.1, []),
    "sum with a type": (lambda: a(f16).sum(-1, dtype=f32), [(f16, f32, A)]),
    "mean with a type": (lambda: a(f32).mean(dtype=f16), [(f32, f16, A)]),
    "sum of narrow integers": (lambda: a(torch.int8).sum(0), [(torch.int8, i64, A)]),
    "sum of bool": (lambda: a(torch.bool).sum(0), [(torch.bool, f32, A), (f32, i64, B)]),
    "sum of very many bool": (
        lambda: torch.empty(2**24, dtype=torch.bool, device="meta").sum(),
        [(torch.bool, i64, (2**24,))],
    ),
    "sum of one type": (lambda: a(f16).sum(dtype=f16) + a(f16).mean(), []),
    "softmax with a type": (lambda: a(f16).softmax(-1, dtype=f32), [(f16, f32, A)]),
    "log_softmax with a type": (lambda: a(f16).log_softmax(-1, dtype=f32), [(f16, f32, A)]),
    "sqrt of integers": (lambda: a(i32).sqrt(), [(i32, f32, A)]),
    "an empty result": (lambda: a(f32, (0, 8)) - b(f16), []),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("case", ON_EVERY_CHIP)
def test_an_operator_casts_its_operands(casts_of, case, mode):
    run, expected = ON_EVERY_CHIP[case]
    for chip in ("atlas-a2", "ascend-950"):
        assert casts_of(mode()(run), chip) == named(*expected)


BY_CHIP = {
    "div among floats": (lambda: a(f32) / b(f16), [], [(f16, f32, B)], [(f16, f32, B)]),
    "div of int32": (lambda: a(i32) / b(i32), [], [(i32, f32, A), (i32, f32, B)], [(i32, f32, A), (i32, f32, B)]),
    "an inexact scalar": (lambda: a(f16) + 1e-6, [], [(f16, f32, A), (f32, f16, A)], []),
    "an inexact alpha": (lambda: torch.add(a(f16), 1.0, alpha=0.1), [], [(f16, f32, A), (f32, f16, A)], []),
    "an integer past bfloat16": (lambda: a(bf16) + 257, [], [(bf16, f32, A), (f32, bf16, A)], []),
}


@pytest.mark.parametrize("case", BY_CHIP)
def test_some_casts_depend_on_the_chip(casts_of, case):
    run, on_a2, on_950, on_310p = BY_CHIP[case]
    for chip, expected in {"atlas-a2": on_a2, "atlas-a3": on_a2, "ascend-950": on_950, "310p": on_310p}.items():
        assert casts_of(run, chip) == named(*expected), chip


def test_the_gradient_of_a_mixed_operator_is_cast(casts_of):
    x = torch.ones(A, dtype=f16, requires_grad=True)
    assert casts_of(lambda: (x * torch.ones(A)).sum().backward()) == named((f32, f16, A))


@pytest.mark.parametrize("device", ["npu", "meta"])
def test_attention_is_one_kernel_whatever_the_cpu_does(casts_of, device):
    def run():
        x = torch.ones(2, 4, 8, dtype=f16, device=device, requires_grad=True)
        torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
        layer = torch.nn.MultiheadAttention(8, 2, dropout=0.1, dtype=f16, device=device)
        layer(x, x, x, need_weights=False)

    assert casts_of(run) == []
