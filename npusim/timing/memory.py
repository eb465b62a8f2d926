"""The path of a copy: its core's port, then the L2 and memory bandwidth that all cores share."""

from math import gcd
from typing import NamedTuple

from npusim.chips import Chip
from npusim.isa import Copy, CopyView, Operand, round_up
from npusim.timing.groups import CoreGroup
from npusim.timing.l2 import L2

_SMALLEST_PIECE = 128  # bursts move in pieces from this size up to a line
_WRITE_BACK_BATCH = 2048  # memory turns round at most once for this many bytes written back


class Transfer(NamedTuple):
    """A copy to or from GM, as the memory system sees it."""

    gm: Operand
    writes: bool
    bursts: int
    pitch: int
    size: int
    port_bytes: float  # with each burst widened to whole pieces
    shared_bytes: float

    @classmethod
    def of(cls, copy: Copy, chip: Chip) -> "Transfer":
        writes = copy.pipe == "mte3"
        gm, pitch = (copy.dst, copy.dst_pitch) if writes else (copy.src, copy.src_pitch)
        length, bursts = copy.burst_bytes, copy.issued_bursts
        if pitch <= length:  # touching bursts are one
            length, bursts, pitch = length * bursts, 1, 0
        piece = min(chip.line_bytes, max(_SMALLEST_PIECE, 1 << (length - 1).bit_length()))
        # Over all its bursts, iterations and cores, a start takes every multiple of `alignment` within a piece.
        alignment = gcd(piece, gm.step, gm.core_step, pitch if bursts > 1 else 0)
        widened = round_up(gm.offset % alignment + length, alignment) + piece - alignment
        shared = bursts * (widened + chip.burst_overhead_bytes)
        if isinstance(copy, CopyView):  # it has several pitches, and knows where it lies as one run
            return cls(gm.moved(copy.packing_shift), writes, 1, 0, bursts * length, bursts * widened, shared)
        return cls(gm, writes, bursts, pitch, bursts * length, bursts * widened, shared)

    def l2_address(self, group: CoreGroup, iteration: int) -> int:
        """Where its bytes lie once they are rearranged to be one run.

        L2 needs only to tell bytes apart. So a tile of strided rows, or the same tile on each core of a group,
        may stand for one run of the region that all such tiles cover together.
        """
        gm = self.gm
        address = gm.offset + gm.step * iteration
        if self.bursts > 1:
            address += (address + gm.core_step * group.first) % self.pitch * (self.bursts - 1)
        origin = group.slices[gm.memory.name].start if group.size > 1 else 0
        return gm.core_step * group.first + origin + (address - origin) * group.size


class Channel:
    """Shared bandwidth, serving requests in the order that they arrive."""

    def __init__(self, gbs: float, chip: Chip) -> None:
        self.bytes_per_cycle = gbs * 1000 / chip.clock_mhz
        self.free_at = self.busy = self.moved = 0.0

    def serve(self, now: float, cores: int, size: float, overhead: float = 0.0) -> float:
        """Serve `size` bytes for so many cores, one after another. Returns when the first has its share."""
        duration = size / self.bytes_per_cycle + overhead
        self.busy += duration
        self.moved += size
        start = self.free_at if self.free_at > now else now
        self.free_at = start + duration
        return start + duration / cores


class MemorySystem:
    def __init__(self, chip: Chip, l2: L2) -> None:
        self.chip, self.l2 = chip, l2
        self.l2_channel = Channel(chip.l2_gbs * chip.l2_efficiency, chip)
        self.memory_channel = Channel(chip.memory_gbs * chip.memory_efficiency, chip)
        # Reads come back along one path in order, so one core's hits wait behind another's misses.
        self._read_path = Channel(chip.l2_gbs * chip.l2_efficiency, chip)
        # What a read queues behind: misses and evictions. Bytes that are written through stay in L2 too, and can wait.
        self._urgent = Channel(chip.memory_gbs * chip.memory_efficiency, chip)
        self.channels = self.l2_channel, self.memory_channel, self._read_path, self._urgent
        self._turnaround = chip.cycles_of(chip.turnaround_ns)
        self.write_back_cost = chip.cycles_of(chip.write_back_ns_per_kib) / 1024
        self.last_done = 0.0  # when L2 and memory have served all, and the last core has its copies complete
        self._reading: dict[tuple[str, int], tuple[int, float]] = {}

    @property
    def limit(self) -> str:
        """Which of the two shared bandwidths was the busier."""
        if not self.l2_channel.moved:
            return ""
        return "main memory" if self.memory_channel.busy >= self.l2_channel.busy else "L2"

    def allocates(self, transfer: Transfer) -> bool:
        return not transfer.gm.bypass_l2 and (transfer.writes or self.l2.state != "bypass")

    def move(self, transfer: Transfer, group: CoreGroup, iteration: int, now: float) -> tuple[float, float, float]:
        """When the port is free again, when the copy is complete, and how long shared bandwidth held it up."""
        chip, name = self.chip, transfer.gm.memory.name
        address, size = transfer.l2_address(group, iteration), transfer.size * group.size
        fetched, written_back = self.l2.access(name, address, size, transfer.writes, self.allocates(transfer))
        missed, shared = fetched / size, transfer.shared_bytes * group.size
        if transfer.writes:
            occupancy, latency = transfer.port_bytes / chip.write_bytes_per_cycle, chip.write_latency_cycles
        else:
            miss_rate = min(chip.miss_bytes_per_cycle, chip.read_bytes_per_cycle)
            occupancy = transfer.port_bytes * (missed / miss_rate + (1 - missed) / chip.read_bytes_per_cycle)
            latency = missed * chip.miss_latency_cycles + (1 - missed) * chip.hit_latency_cycles
            reader, until = self._reading.get((name, address), (group.first, 0.0))
            if reader != group.first and until > now:
                shared *= chip.same_line_slowdown

        unhindered = now + max(occupancy, chip.copy_interval_cycles)
        through_l2 = self.l2_channel.serve(now, group.size, shared)
        # A store's bytes are still leaving its port, so a read does not queue behind them. It delays later stores.
        port_free = max(unhindered, through_l2) if transfer.writes else unhindered
        if fetched or written_back:
            # Only a read that misses has to wait for memory to turn from writing to reading.
            forced = missed * written_back
            lost = self._turnaround * min(group.size, forced / _WRITE_BACK_BATCH) + self.write_back_cost * forced
            traffic = missed * shared + written_back
            written_through = min(written_back, size * chip.write_through) if transfer.writes else 0.0
            through_memory = self.memory_channel.serve(now, group.size, traffic, lost)
            through_urgent = self._urgent.serve(now, group.size, traffic - written_through, lost)
            self.last_done = max(self.last_done, through_memory)
            port_free = max(port_free, through_memory if transfer.writes else through_urgent)
        if not transfer.writes:
            slowdown = max(1.0, missed * self.l2_channel.bytes_per_cycle / self.memory_channel.bytes_per_cycle)
            port_free = max(port_free, self._read_path.serve(now, group.size, shared * slowdown))
            self._reading[name, address] = group.first, port_free + latency
        self.last_done = max(self.last_done, through_l2)
        if group.size > 1:
            served = max(self.l2_channel.free_at, self.memory_channel.free_at if fetched or written_back else 0.0)
            self.last_done = max(self.last_done, served + latency)
        return port_free, port_free + latency, port_free - unhindered
