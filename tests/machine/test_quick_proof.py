"""The quick proof never clears a program in which the full check finds something, and clears ordinary ones."""

import random

import pytest
from msgspec import structs

import npusim
from npusim.isa import Buffer, Copy, Operand, SetFlag, SetValue, SyncAll, Tensor, WaitFlag
from npusim.machine import Ledger, check_hazards
from npusim.machine.quick_proof import is_hazard_free
from npusim.numerics.formats import float32
from npusim.program import Group, Loop, Program
from tests.machine.test_race_oracle import CHIP, random_program

GM = Tensor("gm", float32, (1 << 16,), 1 << 18)


def has_findings(program):
    ledger = Ledger()
    check_hazards(program, CHIP, ledger)
    return bool(ledger.findings)


def assert_sound(programs, least_cleared, least_faulty):
    verdicts = [(is_hazard_free(program, CHIP), has_findings(program)) for program in programs]
    assert (True, True) not in verdicts
    assert verdicts.count((True, False)) >= least_cleared and verdicts.count((False, True)) >= least_faulty


def mutated(body, rng):
    """One flag of the body, or of a loop in it, is dropped or moved."""
    items = list(body)
    place = rng.choice([i for i, item in enumerate(items) if isinstance(item, SetFlag | WaitFlag | Loop)])
    item = items.pop(place)
    if isinstance(item, Loop):
        items.insert(place, structs.replace(item, body=mutated(item.body, rng)))
    elif rng.random() < 0.9:
        items.insert(max(0, place + rng.randint(-4, 4)), item)
    return tuple(items)


@pytest.mark.parametrize("buffers", [1, 2, 3])
def test_an_operator_is_cleared_but_not_with_a_flag_out_of_place(buffers):
    rng = random.Random(buffers)
    program = npusim.estimate("fp32", "fp16", 64 * 2 * 7 * buffers, cores=2, tile=64, buffers=buffers).program
    assert is_hazard_free(program, CHIP)
    first, *others = program.groups
    groups = [(Group(first.blocks, mutated(first.body, rng)), *others) for _ in range(120)]
    assert_sound([Program("test", program.tensors, each) for each in groups], 10, 10)


def test_random_loops_over_ub():
    rng, programs = random.Random(0), []
    while len(programs) < 600:
        body = random_program(rng)
        if not any(isinstance(each, Copy) and each.dst.in_gm for each in body):
            cut, end = sorted(rng.choices([0, len(body), rng.randrange(len(body))], k=2))
            looped = (*body[:cut], Loop(5, tuple(body[cut:end])), *body[end:])
            programs.append(Program("test", (), (Group(range(1), looped),)))
    assert_sound(programs, 50, 50)


def test_random_strides_over_gm():
    rng, programs = random.Random(0), []
    for _ in range(400):
        steps = [32 * rng.choice([0, 1, 2, 4, 8, 16, 32, 64]) for _ in range(4)]
        gm = Operand(GM, float32, 0, core_step=steps[0]).with_steps(steps[1:3])
        store = Copy(gm, Operand(Buffer("out", 0, 64), float32), 32, rng.randint(1, 2), 0, steps[3])
        load = Copy(Operand(Buffer("in", 64, 32), float32), Operand(GM, float32, 32 * rng.randrange(40)), 32)
        programs.append(Program("test", (GM,), (Group(range(2), (load, Loop(2, (Loop(3, (store,)),)))),)))
    cleared = [is_hazard_free(program, CHIP) for program in programs]
    assert cleared == [not has_findings(program) for program in programs]
    assert 40 < sum(cleared) < 360


@pytest.mark.parametrize(
    "groups",
    [
        (Group(range(2), (SetValue(Operand(GM, float32, core_step=4), 0),)),),
        (Group(range(2), (SyncAll(),)), Group(range(2, 3), ())),
        (Group(range(CHIP.cores + 1), (SyncAll(),)),),
    ],
)
def test_shared_cache_lines_and_stuck_syncs_are_not_cleared(groups):
    assert_sound([Program("test", (GM,), groups)], 0, 1)
