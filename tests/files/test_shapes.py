import numpy as np
import pytest

from npusim import UsageError
from npusim.files import parse_shape, parse_size


@pytest.mark.parametrize(
    "shape",
    [
        *["4096x3", "4096,3", " 4K X 3 ", "4096\N{MULTIPLICATION SIGN}3", "4k*3", "4096 3", "(4096, 3)"],
        *["[4096,3,]", "torch.Size([4096, 3])", [4096, 3], ("4K", 3), np.array([4096, 3])],
    ],
)
def test_spellings_of_one_shape(shape):
    assert parse_shape(shape) == (4096, 3)


def test_vectors_and_scalars():
    assert [parse_shape(x) for x in ("16M", "(5,)", 7, np.int64(0))] == [(2**24,), (5,), (7,), (0,)]
    assert [parse_shape(x) for x in ("Scalar", "()", "[ ]", ())] == [()] * 4


def test_sizes():
    assert [parse_size(x) for x in ("1G", "1.5k", "1e6", "1_000", "8 Ki", 3)] == [
        2**30,
        1536,
        10**6,
        1000,
        8192,
        3,
    ]


@pytest.mark.parametrize(
    "shape",
    [
        "",
        "-1",
        "4x-1",
        "4x",
        "4,,4",
        "1.5",
        "1.000",
        "1,000,000",
        "big",
        "(4",
        "9" * 5000,
        -1,
        2.5,
        [True],
        None,
    ],
)
def test_nonsense_is_refused(shape):
    with pytest.raises(UsageError, match="is not a shape"):
        parse_shape(shape)
