"""Operator projects, in the older and the newer style."""

import shutil

import numpy as np
import pytest

from tests.cpp.helpers import EXAMPLES, PROGRAMS

SCALE_CAST, ABS, ADD_MANY = EXAMPLES / "scale_cast", PROGRAMS / "projects" / "abs", PROGRAMS / "projects" / "add_many"
ROW_SUM = PROGRAMS / "projects" / "row_sum"
FILES = "--input", "x=x.npy", "--output", "y=y.npy"
OF_ABS = ABS, *FILES, "--shape", "y=3", "--type", "y=int32"


@pytest.mark.parametrize(
    ("dtype", "attributes", "scale"), [(np.float32, [], 1), (np.int32, ["--attr", "scale=0.25"], 0.25)]
)
def test_the_example_with_each_type_and_tiling_key(cli, dtype, attributes, scale):
    x = np.random.default_rng(0).normal(0, 1000, (3, 5001)).astype(dtype)
    np.save("x.npy", x)
    run = cli("run", SCALE_CAST, *FILES, *attributes, "--strict")
    assert (run.exit_code, "scale_cast, 4 cores" in run.stdout) == (0, True)
    np.testing.assert_array_equal(np.load("y.npy"), (x * scale).astype(np.float16), strict=True)


def test_a_projects_own_test_program(cli):
    run = cli("run", SCALE_CAST, SCALE_CAST / "test.cpp")
    assert (run.exit_code, run.stdout.splitlines()[:4]) == (0, ["0.25", "0.5", "0.75", "1"])


def test_template_arguments_an_optional_input_and_a_workspace(cli):
    np.save("x.npy", np.array([-1, 2, -3], np.float32))
    np.array([7], np.float32).tofile("bias.bin")
    options = *OF_ABS, "--attr", "factors=[2,5]", "--attr", "sign=minus"
    assert cli("run", *options).exit_code == 0
    assert np.load("y.npy").tolist() == [-10, -20, -30]
    assert cli("run", *options, "--input", "bias=bias.bin", "--type", "bias=float32").exit_code == 0
    assert np.load("y.npy").tolist() == [-17, -27, -37]


def test_a_list_of_inputs_and_nested_tiling_structs(cli):
    for name, values in (("a", [1, 2]), ("b", [3, 4]), ("c", [5, 6])):
        np.save(name, np.array(values, np.int32))
    assert cli("run", ADD_MANY, "--input", "terms=a.npy,b.npy,c.npy", "--output", "sum=y.npy").exit_code == 0
    assert np.load("y.npy").tolist() == [526, 637]
    cli("run", ADD_MANY, "--input", "terms=a.npy,b.npy", "--output", "sum=y.npy", "--attr", "weights=[[2,3,0,0]]")
    assert np.load("y.npy").tolist() == [6, 11]


def test_an_operator_of_a_library_on_the_chip_that_it_lists(cli):
    np.save("x.npy", np.arange(32, dtype=np.float32).reshape(2, 16))
    run = cli("run", ROW_SUM, "--input", "x=x.npy", "--output", "y=y.npy,z.npy")
    assert (run.exit_code, "atlas-inference" in run.stdout) == (0, True)
    np.testing.assert_array_equal([np.load("y.npy"), np.load("z.npy")], np.int32([[120], [376]]), strict=True)


def test_inference_that_does_not_build_matters_only_when_it_is_needed(cli, tmp_path):
    shutil.copytree(ABS, tmp_path / "abs")
    (tmp_path / "abs/op_host/infer.cpp").write_text("IMPL_OP_INFERSHAPE(Abs).InferShape(Nowhere);\n")
    np.save("x.npy", np.array([-1, 2, -3], np.float32))
    options = "run", "abs", *FILES, "--type", "y=int32", "--attr", "factors=1,1"
    message = " ".join(cli(*options).stderr.split())
    assert "infer.cpp:1" in message
    assert "Without its inference, Abs does not determine the shape of y. Give --shape" in message
    assert cli(*options, "--shape", "y=3").exit_code == 0
    assert np.load("y.npy").tolist() == [1, 2, 3]


def test_host_code_that_needs_an_absent_header_is_told_which(cli, tmp_path):
    for side in ("op_host", "op_kernel"):
        (tmp_path / "op" / side).mkdir(parents=True)
    (tmp_path / "op/op_host/op.cpp").write_text('#include "../common/sizes.h"\nint tile = TILE;\n')
    message = " ".join(cli("run", "op").stderr.split())
    assert "op.cpp:2" in message
    assert "not found: ../common/sizes.h. If the code needs one, name its folder with -I." in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([ABS, *FILES, "--attr", "factors=1,1"], "which may be float32 or int32. Give --type y=TYPE"),
        ([ABS, *FILES, "--attr", "factors=1,1", "--type", "y=int32"], "Give --shape y="),
        ([*OF_ABS], "needs its attribute factors"),
        ([*OF_ABS, "--attr", "factor=1"], "Did you mean 'factors'"),
        ([*OF_ABS, "--attr", "factors=0.5"], "is of the kind list of int"),
        ([*OF_ABS, "--attr", "factors=1"], "it takes 2 factors Error: The tiling function of Abs failed"),
        ([*OF_ABS, "--attr", "factors=3,3"], "gives factor the value 9, which its declaration lacks"),
        ([SCALE_CAST, *FILES, "--type", "x=bfloat16"], "not bfloat16 codes. --type names the type"),
        ([SCALE_CAST, "--output", "y=y.npy"], "Give it as --input x=FILE"),
        (
            [SCALE_CAST, *FILES, "--type", "y=int8"],
            "does not take x of float32, y of int8. It takes: float32, float16;",
        ),
        ([SCALE_CAST, *FILES, "--output", "z=z.npy"], "Unknown output of ScaleCast 'z'"),
        ([SCALE_CAST, *FILES, "--chip", "310p"], "ascend950, not for atlas-inference. Use --chip atlas-a2 or"),
        ([ROW_SUM, *FILES], "invalid shapedim: x: 1: 2 Error: The tiling function of RowSum failed"),
    ],
)
def test_what_a_project_cannot_run_is_explained(cli, tmp_path, arguments, words):
    np.save("x.npy", np.ones(3, np.float32))
    run = cli("run", *arguments)
    assert (run.exit_code, (tmp_path / "y.npy").exists()) == (2, False)
    assert words in " ".join(run.stderr.split())
