"""A trace as a sweep needs it: read once to learn its parameters and chip, then carried to the workers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from npusim.chips import ChipSpec
from npusim.files import read_text
from npusim.files.disk import PathLike

if TYPE_CHECKING:
    from npusim.trace import Trace

_MOST_TRIES = 200


class TraceFile(NamedTuple):
    path: Path
    text: str

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """The file itself, or a copy where a worker lacks it or it has been edited since the sweep began."""
        if self.path.is_file() and read_text(self.path) == self.text:
            yield self.path
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder, self.path.name)
            copy.write_text(self.text, encoding="utf-8")
            yield copy


def first_reading(
    path: PathLike,
    chip: ChipSpec | None,
    overrides: Mapping[str, Any],
    parameters: dict[str, Any],
    vary: Mapping[str, list[Any]],
) -> "Trace":
    """A varied parameter's default may not suit the fixed ones, so a trace is refused only if its points fail too."""
    from npusim.trace import TraceError, read_trace
    from npusim.trace.syntax import parse

    try:
        return read_trace(path, chip, overrides, parameters)
    except TraceError:
        declared = {each.line.name.text for each in parse(read_text(path), str(path)) if each.line.keyword == "param"}
        varied = {key: values for name, values in vary.items() if (key := name.removeprefix("trace.")) in declared}
        for values in islice(product(*varied.values()), _MOST_TRIES):
            with suppress(TraceError):
                return read_trace(path, chip, overrides, parameters | dict(zip(varied, values, strict=True)))
        raise
