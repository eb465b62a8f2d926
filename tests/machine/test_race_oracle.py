"""The hazard check against a brute-force oracle, on random programs and on correct ones with a flag pair removed."""

import random
from pathlib import Path

import pytest
from msgspec import structs

import npusim
from npusim.isa import (
    PIPES,
    Barrier,
    Buffer,
    Copy,
    Flag,
    GetValue,
    Operand,
    SetFlag,
    SetValue,
    Tensor,
    WaitFlag,
    vector_instruction,
)
from npusim.machine import Ledger, check_hazards
from npusim.numerics.formats import float32
from npusim.program import Group, Program, unrolled
from npusim.trace import read_trace
from tests.ordering_oracle import has_race

TRACES = sorted((Path(__file__).parents[2] / "traces").glob("*.trace"))
CHIP = npusim.load_chip("atlas-a2")


def kinds_found(instructions):
    ledger = Ledger()
    check_hazards(Program("test", (), (Group(range(1), tuple(instructions)),)), CHIP, ledger)
    return {finding.kind for finding in ledger.findings}


def random_program(rng):
    ub, gm = Buffer("ub", 0, 1024), Tensor("gm", float32, (256,), 1024)

    def somewhere(memory):
        return Operand(memory, float32, 32 * rng.randrange(12))

    def copy(dst, src):
        return Copy(
            somewhere(dst), somewhere(src), 32 * rng.randint(1, 2), rng.randint(1, 3), *rng.choices((0, 32), k=2)
        )

    instructions, pending = [], []
    for number in range(rng.randint(2, 7)):
        instructions.append(
            rng.choice(
                [
                    copy(ub, gm),
                    copy(gm, ub),
                    vector_instruction(CHIP, "abs", somewhere(ub), somewhere(ub), extent=rng.randint(1, 24)),
                    GetValue(somewhere(rng.choice([ub, gm]))),
                    SetValue(somewhere(rng.choice([ub, gm])), 0),
                ]
            )
        )
        source = instructions[-1].pipe
        for target in rng.sample([pipe for pipe in PIPES if pipe != source], rng.randint(0, 3)):
            instructions.append(SetFlag(Flag(source, target, number)))
            pending.append(WaitFlag(instructions[-1].flag))
        while pending and rng.random() < 0.8:
            instructions.append(pending.pop(rng.randrange(len(pending))))
        if rng.random() < 0.2:
            instructions.append(Barrier(rng.choice([None, "mte2", "mte3"])))
    return instructions + pending


def test_random_programs_race_exactly_when_the_oracle_says():
    rng, verdicts = random.Random(0), []
    for _ in range(1500):
        instructions = random_program(rng)
        verdicts.append(has_race(instructions))
        assert kinds_found(instructions) == ({"race"} if verdicts[-1] else set()), instructions
    assert 300 < sum(verdicts) < 1200


def test_programs_crowded_with_scalar_accesses_race_exactly_when_the_oracle_says():
    rng, verdicts = random.Random(1), []
    ub, gm = Operand(Buffer("ub", 0, 64), float32), Operand(Tensor("gm", float32, (16,), 64), float32)
    for _ in range(1500):
        instructions = []
        for number in range(rng.randint(2, 5)):
            block = ub.moved(32 * rng.randrange(2))
            others = [Copy(block, gm, 32), Copy(gm, block, 32), vector_instruction(CHIP, "abs", block, block, extent=8)]
            instructions.append(rng.choice([GetValue(block), SetValue(block, 0), rng.choice(others)]))
            for _ in range(rng.randint(0, 2)):
                flag = Flag(*rng.sample(PIPES, 2), number)
                instructions += [SetFlag(flag), WaitFlag(flag)]
        verdicts.append(has_race(instructions))
        assert ("race" in kinds_found(instructions)) == verdicts[-1], instructions
    assert 300 < sum(verdicts) < 1200


def straight_line(program, block):
    def placed(instruction, turn):
        moved = {
            name: structs.replace(operand, offset=operand.address(block, turn), step=0, core_step=0)
            for name in ("src", "dst")
            if (operand := getattr(instruction, name, None)) and operand.in_gm
        }
        return structs.replace(instruction, **moved)

    return [placed(*each) for each in unrolled(dict(program.bodies())[block])]


def flag_pairs(instructions):
    raised = {}
    for index, instruction in enumerate(instructions):
        if isinstance(instruction, SetFlag):
            raised[instruction.flag] = index
        elif isinstance(instruction, WaitFlag):
            yield raised.pop(instruction.flag), index


def assert_needed_pairs_are_missed(program, rng):
    instructions = straight_line(program, rng.randrange(program.blocks))
    assert not has_race(instructions) and not kinds_found(instructions)
    needed = 0
    for pair in flag_pairs(instructions):
        mutant = [each for index, each in enumerate(instructions) if index not in pair]
        races = has_race(mutant)
        needed += races
        assert ("race" in kinds_found(mutant)) == races, instructions[pair[0]]
    assert needed >= 2


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_removing_a_needed_pair_from_a_worked_trace_is_found(path):
    small = {"n": 4096, "tile": 128} if "buffer" in path.stem else {}
    (program,) = read_trace(path, parameters=small).recordings[0].programs
    assert_needed_pairs_are_missed(program, random.Random(1))


@pytest.mark.parametrize("seed", range(24))
def test_removing_a_needed_pair_from_an_operator_is_found(seed):
    rng = random.Random(seed)
    chip = rng.choice(["atlas-a2", "ascend-950pr", "atlas-inference", "atlas-training"])
    src, dst = rng.choice([("fp32", "fp16"), ("fp32", "int8"), ("fp16", "int32"), ("int32", "int32")])
    tuning = {"cores": 2, "tile": 64, "buffers": rng.randint(1, 3)}
    assert_needed_pairs_are_missed(npusim.estimate(src, dst, rng.randint(200, 900), chip=chip, **tuning).program, rng)
