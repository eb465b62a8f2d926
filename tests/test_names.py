"""A name that npusim does not know gets a suggestion only if it is a likely typing mistake."""

import pytest

import npusim
from npusim.numerics import parse_type


def refusal(action, *args):
    with pytest.raises(npusim.UsageError) as caught:
        action(*args)
    return str(caught.value)


@pytest.mark.parametrize(
    ("typed", "meant"), [("flaot32", "float32"), ("bflaot61", "bfloat16"), ("unit8", "uint8"), ("in32", "int32")]
)
def test_a_slip_in_a_type(typed, meant):
    assert f"Did you mean {meant!r}?" in refusal(parse_type, typed)


@pytest.mark.parametrize(
    "typed", ["mxfp8", "nvfp4", "float8_e4m3fnuz", "float8_e5m2fnuz", "float6_e2m3", "int2", "uint4", "int128", "tf32"]
)
def test_another_type_gets_the_list(typed):
    message = refusal(parse_type, typed)
    assert "Did you mean" not in message and "bfloat16" in message and "complex64" in message


def test_chip_parameters():
    assert "Did you mean 'memory_gbs'?" in refusal(npusim.load_chip, "atlas-a2", {"memroy_gbs": 1})
    assert "Did you mean 'clock_mhz'?" in refusal(npusim.load_chip, "atlas-a2", {"clock": 1})
    message = refusal(npusim.load_chip, "atlas-a2", {"vector_width": 1})
    assert "Did you mean" not in message and "vector_startup_cycles" in message


def test_a_trailing_underscore_as_in_profiles():
    assert [parse_type(name).name for name in ("FLOAT32_", "INT64_", "BOOL_")] == ["float32", "int64", "bool"]
