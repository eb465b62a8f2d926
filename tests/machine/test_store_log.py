import random

from npusim.machine.store_log import ByteRanges


def test_byte_ranges_agree_with_a_set():
    rng = random.Random(0)
    for _ in range(200):
        ranges, held = ByteRanges(), set()
        for _ in range(20):
            start = rng.randrange(100)
            added = range(start, start + rng.randint(1, 12))
            repeated = [byte for part in ranges.add(added.start, added.stop) for byte in range(part.start, part.stop)]
            assert repeated == sorted(held.intersection(added))
            held.update(added)
