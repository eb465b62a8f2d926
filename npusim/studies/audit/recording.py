"""`record_casts`"""

from collections.abc import Iterator
from contextlib import contextmanager

from npusim.chips import DEFAULT_CHIP, ChipSpec, load_chip
from npusim.pytorch.importing import require_torch
from npusim.pytorch.log import Log, Site
from npusim.studies.audit.verdict import ChipAudit, audit_on


class Recording:
    """The operations that some PyTorch code ran, in order. `on` asks what a chip makes of them."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def on(self, chip: ChipSpec = DEFAULT_CHIP) -> ChipAudit:
        """The casts that this chip would launch, the costliest first, with their engines and times."""
        return audit_on(self.log, load_chip(chip))

    @property
    def notes(self) -> dict[str, Site]:
        """What to know when reading the casts, each with the place where it first applied."""
        return self.log.notes


@contextmanager
def record_casts(*, check_data: bool = False, chip: ChipSpec | None = None) -> Iterator[Recording]:
    """Record every Cast that the PyTorch code in the block would launch on a card, forward and backward.

    The code runs on the CPU. Within the block `import torch_npu`, the devices "npu" and "cuda" and `torch.npu` work,
    and autocast follows the card's lists. Unless the code puts some tensor on a card, all are taken to be there.
    Threads are recorded too, if they start within the block.

    `check_data` also counts what each cast does to its values. `chip` is the one whose bits `npu_dtype_cast` and the
    quantisers give; the recording serves for any chip.
    """
    require_torch("Recording casts")
    from npusim.pytorch.recording import recording

    log = Log(check_data)
    with recording(log, None if chip is None else load_chip(chip)):
        yield Recording(log)
