"""Flags, barriers and mutexes, the vector mask, and the CTRL register."""

from npusim.cpp.calls import IN_KERNEL, type_of
from npusim.cpp.device.launch import RunningBlock
from npusim.cpp.device.names import EVENTS, PIPES, SATURATION_MODES
from npusim.cpp.device.tensors import Global, Local
from npusim.errors import Location
from npusim.isa import SetControl
from npusim.kernel import Block, control, events, handshakes

_SET_AT_START = (48, 60)


@IN_KERNEL.named("SetFlag")
def _set_flag(run: RunningBlock, where: Location, event: int, event_id: int) -> None:
    events.set_flag(run.block, EVENTS[event], event_id, where)


@IN_KERNEL.named("WaitFlag")
def _wait_flag(run: RunningBlock, where: Location, event: int, event_id: int) -> None:
    events.wait_flag(run.block, EVENTS[event], event_id, where)


@IN_KERNEL.named("set_flag")
def _set_flag_between(run: RunningBlock, where: Location, source: int, target: int, event_id: int) -> None:
    events.set_flag(run.block, f"{PIPES[source]}_{PIPES[target]}", event_id, where)


@IN_KERNEL.named("wait_flag")
def _wait_flag_between(run: RunningBlock, where: Location, source: int, target: int, event_id: int) -> None:
    events.wait_flag(run.block, f"{PIPES[source]}_{PIPES[target]}", event_id, where)


@IN_KERNEL.named("PipeBarrier")
def _barrier(run: RunningBlock, where: Location, pipe: int) -> None:
    events.pipe_barrier(run.block, PIPES[pipe], where)


@IN_KERNEL.named("SyncAll")
def _sync_all(run: RunningBlock, where: Location) -> None:
    run.block.sync_all(where)


@IN_KERNEL.named("IBSet")
def _signal(run: RunningBlock, where: Location, gm: Global, ub: Local, block: int, event: int) -> None:
    handshakes.ib_set(run.block, gm.operand, ub.operand, block, event, where)


@IN_KERNEL.named("IBWait")
def _await_signal(run: RunningBlock, where: Location, gm: Global, ub: Local, block: int, event: int) -> None:
    handshakes.ib_wait(run.block, gm.operand, ub.operand, block, event, where)


def _mutexes(block: Block) -> dict[int, tuple[str, int]]:
    """For each that has been unlocked: by which pipe, and at what position among the block's instructions."""
    return {}


@IN_KERNEL.named("Unlock")
def _unlock(run: RunningBlock, where: Location, pipe: int, mutex: int) -> None:
    run.block.state(_mutexes)[mutex] = PIPES[pipe], len(run.block.instructions)


@IN_KERNEL.named("Lock")
def _lock(run: RunningBlock, where: Location, pipe: int, mutex: int) -> None:
    """A flag from the pipe that last held it. Only now is it known which pipe waits, so its set is put in late."""
    block, target = run.block, PIPES[pipe]
    source, position = block.state(_mutexes).pop(mutex, (None, 0))
    if source == target:
        events.pipe_barrier(block, target, where)
    elif source:
        event, event_id = f"{source}_{target}", block.chip.event_ids - 1 - mutex % block.chip.event_ids
        events.set_flag(block, event, event_id, where)
        if position < len(block.instructions) - 1:
            block.inserted[position].append(block.instructions.pop())
        events.wait_flag(block, event, event_id, where)


@IN_KERNEL.named("SetMaskCount")
def _count_mask(run: RunningBlock, where: Location) -> None:
    run.block.registers.set_counter_mode(where)


@IN_KERNEL.named("SetMaskNorm")
def _normal_mask(run: RunningBlock, where: Location) -> None:
    run.block.registers.set_normal_mode()


@IN_KERNEL.named("SetMaskWords")
def _mask_words(run: RunningBlock, where: Location, high: int, low: int) -> None:
    run.block.registers.set_mask_words(low, high, where)


@IN_KERNEL.named("SetMaskLength")
def _mask_length(run: RunningBlock, where: Location, length: int, dtype: int) -> None:
    run.block.registers.set_mask_length(length, type_of(dtype, where), where)


@IN_KERNEL.named("InitSocState")
def _reset_state(run: RunningBlock, where: Location) -> None:
    control.init_soc_state(run.block, where)


@IN_KERNEL.named("SetCtrlSpr")
def _set_control(run: RunningBlock, where: Location, first: int, last: int, value: int) -> None:
    control.set_control_bits(run.block, first, last, value, where)


@IN_KERNEL.named("GetCtrlSpr")
def _get_control(run: RunningBlock, where: Location, first: int, last: int) -> int:
    return control.control_bits(run.block, first, last)


@IN_KERNEL.named("ResetCtrlSpr")
def _reset_control(run: RunningBlock, where: Location, first: int, last: int) -> None:
    at_start = sum(1 << bit for bit in _SET_AT_START)
    control.set_control_bits(run.block, first, last, at_start >> first, where)


@IN_KERNEL.named("get_ctrl")
def _get_whole_control(run: RunningBlock, where: Location) -> int:
    return sum(control.control_bits(run.block, bit, bit) << bit for bit in control.CONTROL_BITS)


@IN_KERNEL.named("set_ctrl")
def _set_whole_control(run: RunningBlock, where: Location, bits: int) -> None:
    changed = bits ^ _get_whole_control(run, where)
    for bit, (field, on) in control.CONTROL_BITS.items():
        if changed >> bit & 1:
            run.block.issue(SetControl(field, bits >> bit & 1 == on, where=where))


@IN_KERNEL.named("SetSaturationFlag")
def _set_saturation(run: RunningBlock, where: Location, mode: int, on: bool) -> None:
    control.set_saturation_flag(run.block, SATURATION_MODES[mode], on, where)


@IN_KERNEL.named("GetSaturationFlag")
def _get_saturation(run: RunningBlock, where: Location, mode: int) -> int:
    return control.saturation_flag(run.block, SATURATION_MODES[mode], where)
