"""`explain` names causes that are not one of the vendor's roundings."""

import os
import sys

import ml_dtypes
import numpy as np
import pytest

import npusim

TIES = np.float32([2.5, -2.5, 3.5, -3.5, 0.49999997, 1.2, -1.7, 6.8, -4.1, -0.5])
HALF = np.float32(0.5)


@pytest.fixture
def explained(cli):
    def run(x, y, *options):
        np.save("in.npy", x)
        np.save("out.npy", y)
        result = cli("explain", "in.npy", "out.npy", *options)
        return result.exit_code, " ".join(result.stdout.split())

    return run


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32])
@pytest.mark.parametrize(
    ("formula", "y"),
    [
        ("floor(x + 0.5)", np.floor(TIES + HALF)),
        ("trunc(x + 0.5)", np.trunc(TIES + HALF)),
        ("trunc(x + copysign(0.5, x))", np.trunc(TIES + np.copysign(HALF, TIES))),
    ],
)
def test_a_hand_written_rounding(explained, formula, y, dtype):
    status, text = explained(TIES, y.astype(dtype), "--chip", "atlas-a2")
    assert status == 0 and f"Matches a hand-written formula, {formula} in float32" in text


X = np.linspace(1, 2, 256, dtype=np.float32)


@pytest.mark.parametrize(
    "y",
    [
        X.view(np.float16)[:256],
        X.view(np.int8)[:256],
        X.view(np.int32),
        np.tile(X, 2).view(np.int64),
        np.concatenate([X, np.zeros_like(X)]).view(np.int64),
        X.reshape(4, 64).view(np.float16)[:, :64].ravel(),  # tile by tile
        np.concatenate([X[:192].astype(np.float16), X[192:].view(np.float16)[:64]]),  # only the last tile
    ],
    ids=range(7),
)
def test_output_that_is_the_inputs_own_bytes(y):
    assert "input's own bytes" in npusim.explain(X, y, chip="atlas-a2").clue


def test_other_wrong_output_is_not_called_that():
    for y in (X[::-1].astype(np.float16), (3 * X).astype(np.float16), np.ones(256, np.int64) * 7, X[::-1].copy()):
        assert "own bytes" not in npusim.explain(X, y, chip="atlas-a2").clue


def test_saturation_that_is_not_the_default_is_named(explained):
    x = np.float32([np.inf, 1e5, 1.5])
    _, text = explained(x, np.float16([65504, 65504, 1.5]), "--chip", "atlas-a2")
    assert "aclnnCast gives this only in the device's saturation mode" in text and "SetSaturationFlag" in text
    assert "Setting" not in explained(x, np.float16([65504, 65504, 1.5]), "--chip", "atlas-inference")[1]
    assert "Setting" not in explained(x, np.float16([np.inf, np.inf, 1.5]), "--chip", "atlas-a2")[1]


def test_every_chips_way_with_nan_is_tried():
    x = np.float32([np.nan, np.inf, 1.5])
    assert npusim.explain(x, np.float16([65504, 65504, 1.5])).rules[0].chips == ("atlas-inference",)
    elsewhere = npusim.explain(x, np.float16([65504, 65504, 1.5]), chip="atlas-a2")
    assert elsewhere.exact and elsewhere.rules[0].chain == ("NaN gives the largest value",)
    kept = npusim.explain(x, np.array([np.nan, 448, 1.5], ml_dtypes.float8_e4m3fn), chip="ascend-950")
    assert kept.exact and kept.rules[0].chain == ("NaN stays NaN",)


def test_torch_dumps(cli):
    torch = pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.tensor([[1.5, 300.7], [2.0, 3.0]]).T)
    torch.save(x, "in.pt")
    torch.save({"y": x.bfloat16(), "step": 3}, "out.pt")
    result = cli("explain", "in.pt", "out.pt")
    assert result.exit_code == 0 and "float32 to bfloat16" in result.stdout


def test_a_dump_that_would_run_code_does_not(cli):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    pytest.importorskip("torch").save(MakesAFolder(), "in.pt")
    result = cli("explain", "in.pt", "in.pt")
    assert result.exit_code == 2 and "could run code" in result.stderr and not os.path.exists("ran")


def test_without_torch_a_dump_is_refused(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = cli("explain", "in.pt", "out.pt")
    assert result.exit_code == 2 and "Install torch" in result.stderr
