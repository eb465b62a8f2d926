"""Dumps made by NumPy or by hand, and what `explain` makes of them."""

import json

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.studies.explain import explain, explain_value

X = np.concatenate([np.random.default_rng(0).normal(0, 90, 988), np.arange(-5.5, 6)]).astype("f4")


def roundings(fit):
    return {(rule.mode, rule.saturate) for rule in fit.rules if rule.kind == "convert"}


def chips(fit, kind):
    return {chip for rule in fit.rules if rule.kind == kind for chip in rule.chips}


def clamped(values):
    return np.clip(values, -128, 127).astype("i1")


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize(
    ("mode", "function"),
    [
        ("rint", np.rint),
        ("floor", np.floor),
        ("ceil", np.ceil),
        ("trunc", np.trunc),
        ("round", lambda x: np.trunc(x + np.copysign(0.5, x.astype("f8")))),
    ],
)
def test_it_names_the_mode_and_the_overflow_rule(mode, function, saturate):
    whole = function(X).astype("i4")
    found = explain(X, clamped(whole) if saturate else whole.astype("i1"))
    assert found.exact and roundings(found) == {(mode, saturate)}
    assert bool(chips(found, "aclnn")) == ((mode, saturate) == ("trunc", False))


def test_it_names_the_chain_of_a_product():
    x = np.array([1, 300, 1921, 5001], "i4")
    older = explain(x, np.array([1, 44, -128, -120], "i1"))
    assert older.exact and not roundings(older)
    assert chips(older, "aclnn") == {"atlas-a2", "atlas-a3", "atlas-inference", "atlas-training"}
    assert "mod:256" in older.rules[0].chain
    assert chips(explain(x, x.astype("i1")), "aclnn") == {"atlas-350", "ascend-950pr", "ascend-950dt"}
    assert not explain(x, np.array([1, 44, -128, -120], "i1"), chip="atlas-350").exact


def test_it_knows_the_devices_saturation_mode():
    found = explain(np.float32([1e6, np.nan, 0.1]), np.float16([65504, 0, 0.1]), chip="atlas-a2")
    assert [rule.saturate for rule in found.rules if rule.kind == "aclnn"] == [True]


def test_it_finds_two_roundings():
    found = explain(X, clamped(np.rint(X.astype("f2"))), chip="atlas-a2")
    assert found.exact and [rule.chain for rule in found.rules] == [("cvt:float16:rint", "cvt:int8:rint")]


def test_it_finds_an_integer_that_went_by_way_of_a_narrower_one():
    x = np.uint32([1, 40000, 7])
    found = explain(x, x.astype("i2").astype("f4"), chip="atlas-a2")
    assert found.exact and [rule.chain for rule in found.rules] == [("low:int16", "cvt:float32:none")]


def test_it_claims_no_overflow_rule_for_a_widened_dump_that_shows_none():
    found = explain(X, X.astype(ml_dtypes.bfloat16).astype("f4"), chip="atlas-350")
    assert {rule.saturate for rule in found.rules if rule.chain[0] == "cvt:bfloat16:rint"} == {True, False}


def test_it_finds_float8_that_was_widened_before_it_was_saved():
    dump = np.clip(4 * X, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype("f4")
    (rule,) = (found := explain(4 * X, dump, chip="atlas-350")).rules
    assert (found.exact, rule.chain, rule.saturate) == (True, ("cvt:float8_e4m3fn:rint", "cvt:float32:none"), True)


@pytest.mark.parametrize(
    ("x", "dump", "words"),
    [
        (X, np.zeros(X.size, "f2"), "all zeros"),
        (X, X[::-1].astype("f2"), "another order"),
        (X, X.astype(ml_dtypes.bfloat16).view("f2"), "Try --to bfloat16"),
        (X.astype("f2").view(ml_dtypes.bfloat16), X.astype("f2").astype("f4"), "Try --from float16"),
        (X, (X / 8).astype("f2"), "about 0.125 times"),
        (X, clamped(np.rint(X * 2)), "about 2 times"),
        (X, (X + 50).astype("f2"), "Most elements are wrong"),
    ],
)
def test_a_dump_that_no_rule_explains_gets_a_clue(x, dump, words):
    found = explain(x, dump, chip="atlas-a2")
    assert not found.exact and words in found.clue


def test_a_few_scattered_errors_get_no_clue():
    dump = X.astype("f2")
    dump.view("u2")[::100] += 1
    assert explain(X, dump, chip="atlas-a2").clue == ""


def test_aclnn_and_the_instruction_are_shown_with_their_costs_where_they_differ():
    x = np.float16([1.5, 200.7, -300, 3])
    ways = explain(x, np.int8([1, 127, -128, 3])).ways
    assert (ways.chip, ways.mismatches, ways.input.value) == ("atlas-a2", 2, "200.75")
    wrapping, instruction = ways.both
    assert [(way.output.value, len(way.rule.chain)) for way in ways.both] == [("-56", 7), ("127", 1)]
    assert wrapping.cycles == npusim.cast(x, "int8").cycles > instruction.cycles
    assert wrapping.vector_cycles > 5 * instruction.vector_cycles
    assert explain(x[:1], np.int8([1])).ways is None


def test_nans_are_one_but_zeros_have_signs():
    x = np.float32([np.nan, -0.0, 0.1])
    assert explain(x, np.uint16([0x7C01, 0x8000, 0x2E66]).view("f2"), chip="atlas-a2").exact
    assert explain(x, np.uint16([0x7C01, 0, 0x2E66]).view("f2"), chip="atlas-a2").mismatches == 1


def test_complex_numbers_compare_part_by_part():
    x = np.array([complex(np.nan, 1), complex(1, -0.0), 2j])
    assert explain(x, np.array([complex(np.nan, 2), 1, 2j]), chip="atlas-a2").mismatches == 2


def test_the_closest_rule_and_the_first_differences():
    dump = clamped(np.floor(X)).reshape(10, 100)
    dump[0, 3], dump[9, 99] = 100, -1
    found = explain(X.reshape(10, 100), dump, chip="atlas-a2", limit=1)
    assert (found.exact, found.mismatches, roundings(found)) == (False, 2, {("floor", True)})
    ((at, x, output, expected),) = found.comparisons[0].first
    assert (at, x.bits, output, expected.value) == ((0, 3), hex(X[3].view("u4")), ("100", "0x64"), str(int(X[3])))
    assert found.comparisons[0].span == range(3, 1000)


def test_one_telling_element_in_a_large_dump_is_not_sampled_away():
    x = np.ones(600_001, "f4")
    x[-2] = 2.5
    dump = np.ones(x.size, "i4")
    dump[-2] = 3
    assert {mode for mode, _ in roundings(explain(x, dump, chip="atlas-a2"))} == {"ceil", "round", "odd"}


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        ("complex128", "complex64"),
        ("float32", "hifloat8"),
        ("int32", "int4"),
        ("bool", "bfloat16"),
        ("int8", "int8"),
        ("int32", "float16"),
    ],
)
def test_every_kind_of_type(src, dst):
    x = npusim.convert(X, src)
    found = explain(x, npusim.codes(npusim.cast(x, dst, chip="atlas-350").output, dst), chip="atlas-350")
    assert found.exact and chips(found, "aclnn") == {"atlas-350"}


def test_one_value():
    table = explain_value(-2.5, "int32")
    by_mode = {rule.mode: out.value for rule, out in table.outcomes if rule.kind == "convert"}
    assert by_mode == {"rint": "-2", "floor": "-3", "ceil": "-2", "round": "-3", "trunc": "-2", "odd": "-3"}
    table = explain_value("0x781", "int8", src="int32")
    by_chip = {rule.chips[0]: out.value for rule, out in table.outcomes if rule.kind == "aclnn"}
    assert (table.input.value, by_chip["atlas-a2"], by_chip["atlas-350"], len(by_chip)) == ("1921", "-128", "-127", 7)


class TestCommand:
    @pytest.fixture(autouse=True)
    def files(self, cli):
        np.save("x.npy", X)
        np.save("device.npy", X.astype("i4").astype("i1"))
        np.save("mine.npy", clamped(np.rint(X)))

    def test_a_dump_and_a_reference(self, cli):
        run = cli("explain", "x.npy", "device.npy", "--reference", "mine.npy")
        lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
        differing = np.count_nonzero(np.load("device.npy") != np.load("mine.npy"))
        assert run.exit_code == 0 and {"one rounding trunc wraps", "one rounding rint saturates"} <= set(lines)
        assert lines[1:3] == [
            "Output Matches the mode trunc, where overflow wraps.",
            "Reference Matches the mode rint, where overflow saturates.",
        ]
        assert f"The output differs from the reference in {differing} elements:" in lines
        assert "1 -11.889438 0xc13e3b23 -11 0xf5 -12 0xf4" in lines

    def test_a_tie_that_a_reference_rounded_away(self, cli):
        np.save("x.npy", np.float32([1.01953125, 0.3, 0.7]))
        np.uint16([0x3F82, 0x3E9A, 0x3F33]).tofile("device.bin")
        np.uint16([0x3F83, 0x3E9A, 0x3F33]).tofile("mine.bin")
        text = " ".join(cli("explain", "x.npy", "device.bin", "--to", "bf16", "--reference", "mine.bin").stdout.split())
        assert "Output Matches the mode rint. Reference Matches the mode round." in text
        assert "0 1.01953125 0x3f828000 1.015625 0x3f82 1.0234375 0x3f83" in text

    def test_one_value_with_both_costs(self, cli):
        arguments = "explain", "--value", "200.7", "--from", "f16", "--to", "int8", "--chip", "atlas-a2"
        cycles = [npusim.estimate("f16", "int8", 1 << 20, mode=mode).cycles for mode in (None, "trunc")]
        text = " ".join(cli(*arguments).stdout.split())
        assert f"aclnnCast -56 (0xc8) 7 {cycles[0]:,}" in text and f"Cast trunc 127 (0x7f) 1 {cycles[1]:,}" in text
        assert [row["cycles"] for row in json.loads(cli(*arguments, "--json").stdout)["ways"]["rows"]] == cycles

    def test_json(self, cli):
        answer = json.loads(cli("explain", "x.npy", "mine.npy", "--json").stdout)
        assert (answer["schema"], answer["exact"], answer["elements"]) == (1, True, 1000)
        assert answer["rules"] == [{"kind": "convert", "mode": "rint", "saturate": True, "chain": [], "chips": []}]

    def test_it_says_what_the_data_cannot_tell(self, cli):
        np.save("x.npy", np.float32([1, 2]))
        np.save("y.npy", np.int8([1, 2]))
        text = cli("explain", "x.npy", "y.npy").stdout
        assert "one rounding any either" in " ".join(text.split())
        assert "No input overflows" in text and "No input tells these modes apart" in text

    def test_a_padded_raw_dump_with_a_dropped_tail(self, cli):
        dump = np.zeros(1008, ml_dtypes.bfloat16)
        dump[:992] = X[:992]
        dump.tofile("y.bin")
        run = cli("explain", "x.npy", "y.bin", "--to", "bf16", "--chip", "atlas-a2")
        assert run.exit_code == 1 and "last 8 elements of y.bin as padding" in run.stderr
        assert (
            "The closest, with 8 elements wrong, is the mode rint" in run.stdout
            and "flat indices 992 to 999" in run.stdout
        )

    def test_a_tensor_of_a_checkpoint(self, cli):
        np.savez("model.npz", a=X, b=X[:5])
        assert "such as --tensor a" in cli("explain", "model.npz", "mine.npy").stderr
        assert cli("explain", "model.npz", "mine.npy", "--tensor", "a").exit_code == 0

    def test_one_value(self, cli):
        run = cli("explain", "--value", "-1", "--to", "uint8")
        assert run.stdout.splitlines()[3].split() == [
            "aclnnCast",
            "0",
            "(0x00)",
            "on",
            "atlas-inference,",
            "atlas-training",
        ]
        rows = {line.split()[0]: line.split()[1:] for line in run.stdout.splitlines() if line}
        assert rows["trunc"] == ["255", "(0xff)", "0", "(0x00)"]
        assert [rows[chip][0] for chip in ("atlas-a2", "atlas-inference", "atlas-200i-a2")] == ["255", "0", "-"]
        answer = json.loads(cli("explain", "--value", "nan", "--to", "f16", "--chip", "atlas-a3", "--json").stdout)
        assert answer["input"]["value"] == "nan" and {row["value"] for row in answer["rows"]} == {"nan", "0"}

    @pytest.mark.parametrize(
        ("arguments", "cause"),
        [
            ("x.npy", "Name two files"),
            ("x.npy absent.npy", "absent.npy"),
            ("x.npy raw.bin", "Name it with --to"),
            ("x.npy raw.bin --to int8", "input has 1,000 float32 elements, but the output has 2,000 int8"),
            ("x.npy mine.npy --reference x.npy", "the reference is float32"),
            ("grid.npy turned.npy", "shape [2, 3], but the output has [3, 2]"),
            ("--value 1", "--value takes --to"),
            ("--value 1,5 --to int8", "'1,5' is not a float32 number"),
            ("--value 300 --from int8 --to int4", "from -128 to 127"),
            ("--value 0x10000 --from f16 --to int8", "more than the 16 bits"),
        ],
    )
    def test_bad_input(self, cli, arguments, cause):
        X.astype("f2").tofile("raw.bin")
        np.save("grid.npy", np.zeros((2, 3)))
        np.save("turned.npy", np.zeros((3, 2)))
        run = cli("explain", *arguments.split())
        assert run.exit_code == 2 and cause in run.stderr
