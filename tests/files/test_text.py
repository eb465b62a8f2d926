import math

import numpy as np
import pytest

from npusim import FileError
from npusim.files import read_tensor, write_tensor
from npusim.numerics import typed


@pytest.fixture
def read(tmp_path):
    def read(text, src=None):
        (tmp_path / "x.csv").write_bytes(text.encode())
        return read_tensor(tmp_path / "x.csv", src).array

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n0.25,4000",
        "\ufeff1.5,-2\r\n\r\n0.25,4e3\r\n",
        "1.5,-2\r0.25,4E+3\r",
        "Weights; layer 3, as saved\n\na,b\n1.5,-2\n,\n0.25,4000\n",
        "Layer 3 weights\n  1.5   -2\n .25  +4000.\n",
        "# note\n1.5, -2,  # first\n// more\n0.25,\t4000,\n",
        "sep=;\nx1;x2\n1,5;-2\n0,25;4000\n",
        "1,5\t-2\n0,250\t4000\n",
        '"a","b"\n"1,5", "-2"\n"0,25","4000"\n',
        "'1.5' '\N{MINUS SIGN}2'\n'0.25' '4000'\n",
        ",a,b\n,1.5,-2\n,0.25,4000\n",
    ],
)
def test_a_table_as_people_save_it(read, text):
    array = read(text)
    assert array.dtype == np.float32 and array.tolist() == [[1.5, -2], [0.25, 4000]]


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3",
        "1,2,3",
        "1\n2\n3",
        "value\n1\n2\n3",
        'Title\n""\nx\n1\n2\n3',
        "```\n1 2 3\n```",
        "1,0;\n2,0\n3",
    ],
)
def test_one_row_or_column_is_a_vector(read, text):
    assert read(text).tolist() == [1, 2, 3]


def test_specials_in_the_first_row_are_not_a_header(read):
    assert repr(read("NaN,INF\n-Infinity,-0").tolist()) == repr([[math.nan, math.inf], [-math.inf, -0.0]])


def test_the_source_type(read):
    assert read("9223372036854775807 -9007199254740993 1e3", "int64").tolist() == [
        2**63 - 1,
        -(2**53) - 1,
        1000,
    ]
    assert read("18446744073709551615.0", "uint64").tolist() == [2**64 - 1]
    assert read("TRUE,false,1", "bool").tolist() == [True, False, True]
    assert read("(1+2j) -3j 4", "complex64").tolist() == [1 + 2j, -3j, 4]
    assert read("0.1", "float64").tolist() == [0.1]
    assert read("1 16", "hifloat8").tolist() == [0x08, 0x40]


@pytest.mark.parametrize(
    ("text", "src", "message"),
    [
        ("1.5,2,3\n\n4,5\n", None, "line 3: this row has 2 cells, but line 1 has 3"),
        ("1,,3\n4,5,6", None, "line 1: a cell is empty"),
        ('1\n""\n3', None, "line 2: a cell is empty"),
        ("oops,2\n3,4", None, "line 1: 'oops' is not a number"),
        ("1.2.3\n4", None, "line 1: '1.2.3' is not a number"),
        ("N/A\n4", None, "line 1: 'N/A' is not a number"),
        ("1\n#DIV/0!\n4", None, "line 2: '#DIV/0!' is not a number"),
        ("1\n2\ntotal", None, "line 3: 'total' is not a number"),
        ("a,1\nb,2", None, "line 1: 'a' is not a number"),
        ("about 1.5\n2", None, "line 2: .* but line 1 has 2"),
        ("1_0", None, "is not a number"),
        ("1,234\t5", None, "line 1: the comma in '1,234'"),
        ("1.5;2\n1.234,5;3", None, "line 2: the comma"),
        ("1,5\n2,05", None, "line 2: '2,05' may be one number or two"),
        ("value\n1,5\n2,5", None, "line 2: '1,5' may be one number or two"),
        (",a,b\n0,1.5,2\n1,3,4", None, "index=False"),
        (",0,1\n0,1.5,2\n1,3,4", None, "index=False"),
        ("0,1\n1.5,2.5", None, "may label the columns"),
        ("1\n1+2j", None, "line 2: .* --from complex64"),
        ("1\n1e39", None, "line 2: float32 cannot hold '1e39'"),
        ("1e999", "float64", "too large"),
        ("inf", "e4m3", "cannot hold"),
        ("nan", "e2m1", "cannot hold"),
        ("1\n128", "int8", "line 2: int8 cannot hold '128'"),
        ("1.5", "int32", "cannot hold"),
        ("nan", "int32", "cannot hold"),
        ("1e999999999", "int64", "cannot hold"),
        ("just words\n\n", None, "no numbers"),
        ("# npusim int8 2x2\n1,2\n", None, "line 1: the shape is 2x2, but 2 numbers follow"),
    ],
)
def test_doubtful_text_gets_the_line_and_the_fix(read, text, src, message):
    with pytest.raises(FileError, match=message):
        read(text, src)


def test_numpy_reads_what_is_written(tmp_path):
    array = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    for name, delimiter in (("x.csv", ","), ("x.txt", None)):
        write_tensor(tmp_path / name, typed(array))
        assert np.array_equal(np.loadtxt(tmp_path / name, delimiter=delimiter), array)


@pytest.mark.parametrize(
    "cell",
    [
        "-nan(ind)",
        "nanq",
        "tensor([1.5,",
        "np.float32(1.5)",
        "x = [1,",
        "$1.5",
        "x=1.5",
        "O.5",
        "???",
        "Err:502",
        "######",
        "##",
        "#WERT!",
        "#NV",
        "#¡DIV/0!",
    ],
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_an_unreadable_row_is_refused_wherever_it_is(read, cell, line):
    rows = ["1.5", "2.5", "3.5"]
    rows[line - 1] = cell
    with pytest.raises(FileError, match=f"line {line}"):
        read("\n".join(rows))


@pytest.mark.parametrize("row", ["###### 2.5", "######,2.5", "2.5 ######", "######\t######", "######;2,5"])
def test_a_cell_that_was_too_narrow_does_not_comment_out_its_row(read, row):
    separator = next(mark for mark in " \t;," if mark in row)
    with pytest.raises(FileError, match="line 2"):
        read(f"1.5{separator}2.5\n{row}\n3.5{separator}4.5\n")


@pytest.mark.parametrize(
    "heading", ["x[0]", "layer.0.weight", "Weights (2024)", "### Results", "v1.5", "-----", "info"]
)
def test_headings_that_hold_digits_or_signs_are_still_headings(read, heading):
    assert read(f"{heading}\n1.5\n2.5\n").tolist() == [1.5, 2.5]
