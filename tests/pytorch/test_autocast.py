"""Autocast by the card's lists. torch's own lists for CUDA, which are nearly the same, are the oracle for types."""

import re

import pytest

import npusim

torch = pytest.importorskip("torch")
F = torch.nn.functional
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


def calls(t):
    """A call of each listed operator that the CPU can run. `t` makes a tensor."""
    m, v, cube, image = t(4, 4), t(4), t(4, 4, 4), t(1, 4, 4, 4)
    volume = t(1, 1, 2, 2, 2)
    ids = torch.zeros(4, dtype=torch.int64, device=m.device)
    found = {name: lambda name=name: getattr(torch, name)(m) for name in _UNARY.split()}
    found |= {name: lambda name=name: getattr(F, name)(m, m) for name in _OF_PAIRS.split()}
    found |= {name: lambda name=name: getattr(torch, name)(m, 0) for name in _ALONG_AN_AXIS.split()}
    return found | {
        "conv1d": lambda: F.conv1d(cube, cube),
        "conv2d": lambda: F.conv2d(image, image),
        "conv3d": lambda: F.conv3d(volume, volume),
        "conv_transpose1d": lambda: F.conv_transpose1d(cube, cube),
        "conv_transpose2d": lambda: F.conv_transpose2d(image, t(4, 1, 2, 2)),
        "conv_transpose3d": lambda: F.conv_transpose3d(volume, volume),
        "conv_tbc": lambda: torch.conv_tbc(cube, cube, v),
        "prelu": lambda: F.prelu(m, v),
        "addmm": lambda: torch.addmm(m, m, m),
        "addmv": lambda: torch.addmv(v, m, v),
        "addr": lambda: torch.addr(m, v, v),
        "matmul": lambda: m @ m,
        "einsum": lambda: torch.einsum("ij,kl->i", m, m),
        "mm": lambda: m.mm(m),
        "mv": lambda: m.mv(v),
        "addbmm": lambda: torch.addbmm(m, cube, cube),
        "baddbmm": lambda: torch.baddbmm(cube, cube, cube),
        "bmm": lambda: cube.bmm(cube),
        "linalg_multi_dot": lambda: torch.linalg.multi_dot([m, m, m]),
        "rnn_tanh_cell": lambda: torch.rnn_tanh_cell(m, m, m, m),
        "rnn_relu_cell": lambda: torch.rnn_relu_cell(m, m, m, m),
        "gru_cell": lambda: torch.gru_cell(m, m, t(12, 4), t(12, 4)),
        "lstm_cell": lambda: torch.lstm_cell(m, (m, m), t(16, 4), t(16, 4))[0],
        "scaled_dot_product_attention": lambda: F.scaled_dot_product_attention(cube, cube, cube),
        "pow": lambda: m**2,
        "softplus": lambda: F.softplus(m),
        "layer_norm": lambda: F.layer_norm(m, (4,)),
        "group_norm": lambda: F.group_norm(cube, 2),
        "cosine_embedding_loss": lambda: F.cosine_embedding_loss(m, m, v),
        "nll_loss": lambda: F.nll_loss(m, ids),
        "cross_entropy": lambda: F.cross_entropy(m, ids),
        "margin_ranking_loss": lambda: F.margin_ranking_loss(m, m, m),
        "triplet_margin_loss": lambda: F.triplet_margin_loss(m, m, m),
        "multi_margin_loss": lambda: F.multi_margin_loss(m, ids),
        "dist": lambda: torch.dist(m, m),
        "pdist": lambda: F.pdist(m),
        "cdist": lambda: torch.cdist(m, m),
        "renorm": lambda: m.renorm(2, 0, 1),
        "linalg_vector_norm": lambda: torch.linalg.vector_norm(m),
        "linalg_matrix_norm": lambda: torch.linalg.matrix_norm(m),
        "addcdiv": lambda: torch.addcdiv(m, m, m.float()),
        "addcmul": lambda: torch.addcmul(m, m, m),
        "atan2": lambda: torch.atan2(m, m.float()),
        "bilinear": lambda: F.bilinear(m, m, cube.float()),
        "cross": lambda: torch.cross(t(3), t(3).float(), dim=0),
        "dot": lambda: v.dot(v.float()),
        "grid_sampler": lambda: F.grid_sample(image, t(1, 2, 2, 2).float(), align_corners=False),
        "index_put": lambda: torch.index_put(v, (ids,), v.float()),
        "tensordot": lambda: torch.tensordot(m, m.float()),
        "scatter_add": lambda: v.scatter_add(0, ids, v.float()),
        "cat": lambda: torch.cat([m, m]),
        "reflection_pad": lambda: F.pad(cube, (1, 1), mode="reflect"),
    }


_UNARY = "acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan prod sum norm relu mean tanh"
_OF_PAIRS = """linear cosine_similarity poisson_nll_loss hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss
    mse_loss soft_margin_loss binary_cross_entropy_with_logits"""
_NOT_FAKED = {"gru_cell": f16, "lstm_cell": f16, "grid_sampler": f32}  # these need a real CUDA
_ALONG_AN_AXIS = "softmax log_softmax cumprod cumsum logsumexp"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dtype", [f16, f32])
def test_results_have_the_types_that_cuda_gives(dtype, mode):
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        on_cuda = calls(lambda *shape: torch.empty(shape, dtype=dtype, device="cuda"))
        torch.set_autocast_enabled("cuda", True)
        try:
            expected = {name: _NOT_FAKED.get(name) or run().dtype for name, run in on_cuda.items()}
        finally:
            torch.set_autocast_enabled("cuda", False)
    with npusim.record_casts(), mode(), torch.autocast("npu"):
        on_card = calls(lambda *shape: torch.ones(shape, dtype=dtype, device="npu"))
        assert {name: run().dtype for name, run in on_card.items()} == expected


def test_the_lists_are_those_of_the_reference(shared):
    from npusim.pytorch import autocast

    bullets = re.findall(r"^- \*\*(?:To|Given|Refused).*?: (.*)", (shared / "reference/torch.md").read_text(), re.M)
    ours = autocast.TO_LOW_TYPE, autocast.TO_FLOAT32, autocast.GIVEN_FLOAT32, autocast.TO_WIDEST, autocast.REFUSED
    assert [re.findall(r"`(\w+)`", bullet) for bullet in bullets] == [names.split() for names in ours]


def test_the_card_lacks_some_of_cudas_entries():
    with npusim.record_casts(), torch.autocast("npu"):
        x = torch.ones(1, 1, 4, dtype=f16, device="npu")
        assert F.rms_norm(x, (4,)).dtype == F.interpolate(x, scale_factor=2).dtype == f16
        with pytest.raises(RuntimeError):
            torch.vdot(x[0, 0], x[0, 0].float())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("region", "dtype"),
    [
        (lambda: torch.autocast("npu"), f16),
        (lambda: torch.autocast(device_type="npu", dtype=bf16), bf16),
        (lambda: torch.npu.amp.autocast(), f16),
        (lambda: torch.npu.amp.autocast(enabled=False), f32),
        (lambda: torch.autocast("cuda"), f16),
        (lambda: torch.cuda.amp.autocast(dtype=bf16), bf16),
        (lambda: torch.autocast("cpu"), bf16),
    ],
)
def test_every_spelling_follows_the_cards_lists(region, dtype):
    x = torch.ones(4, 4)
    with npusim.record_casts():
        with region():
            assert (x @ x).dtype == dtype and (x @ x).softmax(0).dtype == f32
            with torch.autocast(x.device.type, enabled=False):
                assert (x @ x).dtype == f32
            assert torch.is_autocast_enabled("npu") == (dtype != f32)
        assert (x @ x).dtype == f32


def test_a_cpu_region_around_the_recording_goes_over_to_the_cards_lists_and_back():
    x = torch.ones(4, 4)
    with torch.autocast("cpu"):
        with npusim.record_casts():
            assert ((x @ x).dtype, (x @ x).softmax(0).dtype) == (bf16, f32)
        assert (x @ x).softmax(0).dtype == bf16


def test_only_floating_tensors_on_the_card_other_than_float64_are_converted(casts_of):
    def run():
        with torch.autocast("npu"):
            for x in (torch.ones(4, 4, dtype=torch.float64).npu(), torch.ones(4, 4).long().npu(), torch.ones(4, 4)):
                assert (x @ x).dtype == x.dtype

    assert casts_of(run) == []


@pytest.mark.parametrize(
    ("prepare", "options", "mode", "count"),
    [
        (lambda w: w, {}, torch.enable_grad, 2),
        (lambda w: w, {}, torch.no_grad, 2),
        (lambda w: w, {}, torch.inference_mode, 6),
        (lambda w: w, {"cache_enabled": False}, torch.enable_grad, 6),
        (lambda w: w.detach(), {}, torch.enable_grad, 6),
        (lambda w: w * 2, {}, torch.enable_grad, 6),
    ],
)
def test_a_float32_leaf_is_converted_once_in_a_region(casts_of, prepare, options, mode, count):
    x, weight = torch.ones(2, 4, dtype=f16), prepare(torch.ones(4, 4, requires_grad=True))

    def run():
        for _ in range(2):
            with mode(), torch.autocast("npu", **options):
                for _ in range(3):
                    F.linear(x, weight)

    assert casts_of(run) == [("float32", "float16", (4, 4))] * count


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod", "softmax", "log_softmax"])
def test_giving_float32_is_one_cast_unless_the_caller_set_a_type(name):
    x = torch.ones(4, 8, dtype=f16)
    with npusim.record_casts() as recording, torch.autocast("npu"):
        assert getattr(x, name)(0).dtype == f32
        assert getattr(x, name)(0, dtype=f16).dtype == f16
    (cast,) = recording.on().casts
    assert (cast.src, cast.dst, cast.shape, cast.count) == ("float16", "float32", (4, 8), 1)
    assert (cast.cause, cast.operator) == ("autocast", name)


def test_binary_cross_entropy_is_refused():
    with npusim.record_casts(), torch.autocast("npu"), pytest.raises(RuntimeError, match="with_logits"):
        F.binary_cross_entropy(torch.ones(4), torch.ones(4))


def test_training_gives_the_gradients_of_the_same_casts_written_out():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(8, 4), torch.randn(2, 8)
    loss = F.linear(x.half(), layer.weight.half(), layer.bias.half()).float().exp().sum()
    (expected,) = torch.autograd.grad(loss, layer.weight)
    with npusim.record_casts() as recording:
        with torch.autocast("npu"):
            loss = layer(x).exp().sum()
        loss.backward()
    assert torch.equal(layer.weight.grad, expected)
    backward = {(cast.dst, cast.shape, cast.module, cast.cause) for cast in recording.on().casts if cast.backward}
    assert backward == {
        ("float16", (2, 4), "", "autocast"),
        ("float32", (4, 8), "Linear", "autocast"),
        ("float32", (4,), "Linear", "autocast"),
    }
