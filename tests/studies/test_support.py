"""`check` against the reference tables, against each frontend, and as a command."""

import contextlib
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

import npusim
from npusim.chips import products
from npusim.frontends import aclnn, asc, asc2, directml
from npusim.frontends.directml.levels import ELEMENT_TYPES
from npusim.jit.block import current_block
from npusim.numerics import MODES, TYPES
from npusim.studies.support import APIS, matrix
from tests.frontends.test_aclnn import described
from tests.frontends.test_directml import create, tensor

PAIRS = list(itertools.product(TYPES.values(), repeat=2))
each_product = pytest.mark.parametrize("product", products())


def family(product):
    """What the reference tables call it."""
    return "ascend-950" if product in ("atlas-350", "ascend-950pr", "ascend-950dt") else product


def supported(product, **question):
    return {pair for pair, support in matrix(product, **question).items() if support}


class TestReferenceTables:
    @each_product
    def test_aclnn_pairs(self, product, shared_table):
        rows = [row for row in shared_table("reference/aclnn_pairs.csv") if row["product"] == family(product)]
        if product == "atlas-200i-a2":
            assert rows == [] and supported(product) == set()
            return
        assert len(rows) == 22 * 22
        for row in rows:
            support = npusim.check(row["src"], row["dst"], chip=product)
            if row["status"] != "0" or (row["src"], row["dst"]) == ("complex64", "complex32"):  # not on the API page
                assert (support.supported, support.engine, support.chain) == (False, None, []), row
                continue
            chain = row["chain"].split()
            if product in ("atlas-inference", "atlas-training"):  # where their Cast takes only `none`
                chain, mine = ([step.replace(":rint", ":none") for step in each] for each in (chain, support.chain))
                assert mine == chain, row
            else:
                assert support.chain == chain, row
            assert (support.supported, support.engine) == (True, row["engine"]), row

    @each_product
    def test_vector_cast_support(self, product, shared_table):
        expected = {
            (TYPES[row["src"]], TYPES[row["dst"]]): set(row["round_modes"].split())
            for row in shared_table("reference/vector_cast_support.csv")
            if row["product"] == family(product) and not row["notes"].startswith("register-only")
        }
        assert {pair: set(each.modes) for pair, each in matrix(product, api="vector").items() if each} == expected
        for (src, dst), modes in expected.items():
            assert {mode for mode in MODES if npusim.check(src, dst, chip=product, api="vector", mode=mode)} == modes


def findings_in_a_kernel(product, attempt, cases, jit=asc.jit):
    """The kinds of finding of each `attempt(address, *case)`, leaving out the cases that are refused."""
    accepted, kinds = {}, set()

    def note(finding, fatal=False):
        if finding.kind == "unsupported":
            raise npusim.ProgramError([finding])
        kinds.add(finding.kind)

    @jit
    def kernel(address):
        current_block().core.ledger.note = note  # so that one launch, which is not timed, can try every case
        for case in cases:
            kinds.clear()
            with contextlib.suppress(npusim.NpusimError):
                attempt(address, *case)
                accepted[case] = set(kinds)
        raise StopIteration

    with npusim.device(product), contextlib.suppress(StopIteration):
        kernel[1](np.zeros(256, np.uint8))
    return accepted


@each_product
class TestFrontendsAgree:
    def test_aclnn(self, product):
        calls = [
            ({"shape": (2, 4)}, None, None),
            ({"shape": (2, 3), "contiguous": False}, (1, 2), None),
            ({"shape": (2, 4), "out_contiguous": False}, None, (1, 2)),
        ]
        with npusim.device(product):
            for question, strides, out_strides in calls:
                sources, outs = (
                    {dtype: described(dtype, question["shape"], each) for dtype in TYPES.values()}
                    for each in (strides, out_strides)
                )
                for (src, dst), support in matrix(product, **question).items():
                    status, _, executor = aclnn.aclnnCastGetWorkspaceSize(sources[src], dst, outs[dst])
                    assert support.supported == (status == 0), (src, dst, question)
                    if executor:
                        assert (support.engine, support.chain) == (
                            executor.lowering.plan.engine,
                            executor.lowering.plan.chain,
                        )

    def test_directml(self, product):
        names = {dtype: dtype.name for dtype in ELEMENT_TYPES.values()}
        for level, rank in (("2_1", 4), ("3_0", 4), ("3_0", 2), ("3_1", 2), ("4_1", 8)):
            with npusim.device(product):
                _, device = directml.DMLCreateDevice(level)
            tensors = {dtype: tensor(name, (2,) * rank) for dtype, name in names.items()}
            created = {pair for pair in itertools.product(names, names) if create(device, *map(tensors.get, pair))[1]}
            assert supported(product, api="directml", feature_level=level, rank=rank) == created

    def test_vector(self, product):
        def attempt(address, src, dst, mode):
            out, source = (asc.LocalTensor(t, asc.TPosition.VECCALC, at, 2) for t, at in ((dst, 0), (src, 64)))
            asc.cast(out, source, asc.RoundMode[f"CAST_{mode.upper()}"], 2)

        answers = matrix(product, api="vector")
        cases = [(*pair, mode) for pair in PAIRS for mode in (MODES if answers[pair] else ["none"])]
        expected = {(*pair, mode) for pair, support in answers.items() for mode in support.modes}
        assert findings_in_a_kernel(product, attempt, cases).keys() == expected

    def test_asc2(self, product):
        def attempt(address, src, dst):
            asc2.cast(asc2.LocalTensor.new(src, (32,)), dst)

        found = findings_in_a_kernel(product, attempt, PAIRS, asc2.jit)
        verdicts = {pair: "chain" if "portability" in kinds else "native" for pair, kinds in found.items()}
        assert verdicts == {pair: each.verdict for pair, each in matrix(product, api="asc2").items() if each}
        assert sum(src is not dst for src, dst in verdicts) == 42

    def test_scalar(self, product):
        def asc_converts_first(src, dst):
            return dst in (asc.int32, asc.float16) and (src.is_integer or src in (asc.float16, asc.float64))

        def attempt(address, src, dst, mode):
            asc.scalar_cast(asc.PlainValue.from_code(0, src), dst, asc.RoundMode[f"CAST_{mode.upper()}"])

        able = supported("atlas-350", api="scalar")
        cases = [(*pair, mode) for pair in PAIRS for mode in (MODES if pair in able else ["none"])]
        expected = {case for case in cases if npusim.check(*case[:2], mode=case[2], chip=product, api="scalar")}
        cases = [case for case in cases if not asc_converts_first(*case[:2])]
        assert findings_in_a_kernel(product, attempt, cases).keys() == expected

    def test_reinterpret(self, product):
        def attempt(address, src, dst):
            whole = asc.GlobalTensor()
            whole.set_global_buffer(address)
            whole.reinterpret_cast(src).reinterpret_cast(dst)

        assert findings_in_a_kernel(product, attempt, PAIRS).keys() == supported(product, api="reinterpret")


class TestAnswers:
    @pytest.mark.parametrize(
        ("pair", "question", "verdict", "words"),
        [
            ("float32 float16", {}, "native", "in one step"),
            ("int32 int8", {}, "chain", "Only inputs from -2048 to 1920 are guaranteed"),
            ("float32 float64", {}, "aicpu", "AI CPU"),
            ("float64 uint8", {}, "aicpu", "from 0 up are guaranteed"),
            ("bool float16", {}, "native", "input must be contiguous"),
            ("int32 int4", {"chip": "atlas-350"}, "native", "last axis must be even"),
            ("float32 hifloat8", {}, "unsupported", "Products that have it: atlas-350"),
            ("float32 float16", {"mode": "floor"}, "unsupported", "takes no mode"),
            ("float32 float16", {"rank": 9}, "unsupported", "0 to 8 dimensions"),
            ("float32 float16", {"contiguous": False}, "native", "through workspace"),
            ("bool float16", {"contiguous": False}, "unsupported", "returns 161002"),
            ("int32 int4", {"chip": "atlas-350", "shape": "4x3"}, "unsupported", "returns 561002"),
            ("e5m2 e4m3", {"chip": "atlas-350", "shape": [0]}, "native", "launches nothing"),
            ("float32 int8", {"api": "vector"}, "chain", "no Cast instruction"),
            ("float16 int16", {"api": "vector", "mode": "none"}, "unsupported", "rint, floor, ceil, round, trunc, but"),
            ("int8 float16", {"api": "vector", "mode": "rint"}, "unsupported", "takes none, but not rint"),
            ("int32 float16", {"api": "vector"}, "native", "deq scale"),
            ("float32 int32", {"api": "directml", "feature_level": "2_1"}, "unsupported", "needs feature level 3_0"),
            ("float32 int32", {"api": "directml", "rank": 0}, "unsupported", "1 to 8"),
            ("float32 int32", {"api": "directml", "shape": [0]}, "unsupported", "no empty tensors"),
            ("float32 bool", {"api": "directml"}, "unsupported", "at any feature level"),
            ("float32 int32", {"api": "asc2", "mode": "floor"}, "native", "one Cast instruction"),
            ("float32 int8", {"api": "asc2"}, "chain", "compiler refuses"),
            ("float32 float16", {"api": "asc2", "mode": "none"}, "chain", "NoRound truncates"),
            ("float32 float16", {"api": "asc2", "mode": "hybrid"}, "unsupported", "no rounding mode"),
            ("float32 uint8", {"api": "asc2"}, "unsupported", "asc2.cast takes"),
            ("bfloat16 float32", {"api": "scalar"}, "native", "scalar unit"),
            ("hifloat8 float32", {"api": "scalar"}, "unsupported", "Products that have it: atlas-350"),
            ("int32 int16", {"api": "reinterpret"}, "unsupported", "Products that have it: atlas-350"),
            ("int4 uint32", {"api": "reinterpret", "chip": "atlas-350"}, "native", "rounds down"),
        ],
    )
    def test_verdict_and_reason(self, pair, question, verdict, words):
        support = npusim.check(*pair.split(), **question)
        assert support.verdict == verdict and words in support.reason

    def test_a_chain_of_instructions_is_offered_but_is_not_support(self):
        support = npusim.check("int8", "float32", api="vector")
        assert (support.supported, support.chain) == (False, ["cvt:float16:none", "cvt:float32:none"])

    @pytest.mark.parametrize("api", APIS)
    def test_every_api_tells_of_the_separate_vector_core(self, cli, api):
        for arguments in (["f32", "f16", "--chip", "310p"], ["--chip", "310p"]):
            assert "Vector Core of Atlas inference products has none" in cli("check", "--api", api, *arguments).stdout


class TestCommand:
    @pytest.mark.parametrize(
        ("arguments", "status", "headline"),
        [
            ("fp32 half --chip atlas-a3", 0, "float32 to float16 by aclnn on atlas-a3: native"),
            ("fp32 double --chip Ascend910B1", 0, "float32 to float64 by aclnn on Ascend910B1: AI CPU"),
            ("fp32 e4m3 --chip atlas-a2", 1, "float32 to float8_e4m3fn by aclnn on atlas-a2: unsupported"),
            ("fp32 int8 --chip atlas-a2 --api VECTOR", 1, "float32 to int8 by vector on atlas-a2: chain, not one"),
            ("fp32 half --chip atlas-a2 --round odd", 0, "by vector (mode odd) on atlas-a2: native"),
            ("fp32 i32 --chip atlas-a2 --feature-level 3_0 --rank 2", 1, "by directml (rank 2, feature level 3_0)"),
            ("i32 i4 --chip atlas-350 --out-non-contiguous", 1, "(non-contiguous output) on atlas-350: unsupported"),
            ("f32 i8 --chip atlas-a2 --api vector --set casts.float32.int8=rint", 0, "native"),
            ("fp32 half --chip atlas-a2 --api vector --non-contiguous", 0, "by vector on atlas-a2: native"),
            ("fp32 e4m3", 0, "float32 to float8_e4m3fn by aclnn: supported on 3 of 8 chips"),
            ("fp32 e4m3 --chip atlas-a2 --chip atlas-350", 1, "float32 to float8_e4m3fn by aclnn"),
            ("int4 int8", 1, "int4 to int8 by aclnn: supported on none"),
        ],
    )
    def test_a_pair(self, cli, arguments, status, headline):
        run = cli("check", *arguments.split())
        assert run.exit_code == status and headline in run.stdout.splitlines()[0]
        assert cli("check", *arguments.split(), "--json").exit_code == status

    def test_json_of_a_pair(self, cli):
        answer = json.loads(cli("check", "f32", "i32", "--chip", "atlas-a2", "--json").stdout)
        wanted = {"schema": 1, "supported": True, "engine": "aicore", "chain": ["cvt:int32:trunc"], "modes": ["trunc"]}
        assert answer.items() >= wanted.items() and answer["reason"]
        answer = json.loads(cli("check", "f32", "e4m3", "--json").stdout)
        assert list(answer["chips"]) == list(products())
        assert answer["supported_on"] == ["atlas-350", "ascend-950pr", "ascend-950dt"]

    def test_the_matrix(self, cli):
        _, headers, *rows = cli("check", "--chip", "atlas-a2").stdout.splitlines()
        marks = next(dict(zip(headers.split(), row.split()[1:], strict=True)) for row in rows if "float32" in row)
        assert [marks[name] for name in ("f16", "i8", "f64")] == ["N", "C", "A"] and "e4m3" not in marks
        everything = cli("check")
        assert everything.exit_code == 0 and all(product in everything.stdout for product in products())
        rows = json.loads(cli("check", "--chip", "atlas-training", "--json").stdout)["rows"]
        engines = [row["engine"] for row in rows if row["src"] != row["dst"]]
        assert (engines.count("aicore"), engines.count("aicpu")) == (32, 150)

    def test_what_differs_between_two_chips(self, cli):
        assert "differ in 0 pairs" in cli("check", "--chip", "atlas-a2", "--chip", "atlas-a3").stdout
        arguments = "check", "--chip", "atlas-training", "--chip", "atlas-inference"
        assert "int16 float32 AI CPU: cpu:float32:none chain: ext:int32" in " ".join(cli(*arguments).stdout.split())
        found = json.loads(cli(*arguments, "--json").stdout)["differences"]
        moved = {
            (row["src"], row["dst"]) for row in found if len({each["engine"] for each in row["chips"].values()}) > 1
        }
        assert moved == {("float32", "int8"), ("float32", "int16"), ("int16", "float32")}
        text = " ".join(cli("check", "--chip", "atlas-a2", "--chip", "310p", "--api", "vector").stdout.split())
        assert "float32 float16 native: none rint floor ceil round" in text and "native: none odd" in text

    @pytest.mark.parametrize(
        ("arguments", "cause"),
        [
            ("fp32", "Name both types"),
            ("fp32 flaot16", "Did you mean 'float16'?"),
            ("--api vectr", "Did you mean 'vector'?"),
            ("--chip atlas-a9", "Unknown chip"),
            ("--round nearest", "Unknown rounding mode"),
            ("--api directml --feature-level 9_9", "Unknown feature level"),
            ("--api aclnn --feature-level 3_0", "applies only to --api directml"),
            ("--rank -1", "from 0 to 64"),
            ("--rank 3 --shape 2x2", "Give only one"),
        ],
    )
    def test_bad_usage(self, cli, arguments, cause):
        run = cli("check", *arguments.split())
        assert run.exit_code == 2 and cause in run.stderr

    def test_it_imports_nothing_slow(self):
        script = (
            "import sys; from npusim.cli import main; main(['check', 'f32', 'i8'], standalone_mode=False);"
            "print({'scipy', 'matplotlib', 'jinja2', 'dask', 'ml_dtypes', 'npusim.frontends.asc'} & set(sys.modules))"
        )
        assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
