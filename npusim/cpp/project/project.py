"""An operator project, with its host side built."""

from pathlib import Path

from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.memory import SharedMemory
from npusim.cpp.project.host_side import HostSide
from npusim.cpp.project.layout import Layout
from npusim.errors import FileError
from npusim.files.disk import PathLike
from npusim.runtime import Device


class Project:
    def __init__(self, root: PathLike, options: Recipe, device: Device, memory: SharedMemory) -> None:
        self.options, self.device, self.memory = options, device, memory
        self.layout = Layout(Path(root), device.chip)
        self.host_side = HostSide(self.layout, options, device, memory)
        self.definitions = self.host_side.declared.operators
        if not self.definitions:
            raise FileError(f"No file in {self.layout.root / 'op_host'} defines an operator with OP_ADD.")
