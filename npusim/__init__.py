"""A simulator of casts on the Ascend NPU's vector unit: exact bits, estimated cycles, and faults."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from npusim.chips import Chip, load_chip
from npusim.errors import FileError, Finding, Location, NpusimError, ProgramError, UsageError
from npusim.moved import MovedModules
from npusim.numerics import codes, convert
from npusim.operators import anti_quantize, cast, estimate, quantize
from npusim.operators.device import Device, device
from npusim.runtime import Result

if TYPE_CHECKING:
    from npusim.cpp.kernels import load_kernels
    from npusim.cpp.programs import run_cpp
    from npusim.cpp.project.running import run_project
    from npusim.frontends.scripts import run_script, vendor_imports
    from npusim.frontends.trace import run_trace, write_trace
    from npusim.studies.audit import record_casts
    from npusim.studies.by_line import by_line
    from npusim.studies.calibrate import calibrate
    from npusim.studies.checkpoint import cast_file
    from npusim.studies.explain import explain
    from npusim.studies.models.quantize import compare_schemes, quantize_model
    from npusim.studies.replay import replay
    from npusim.studies.support import Support, check
    from npusim.studies.sweep import sweep
    from npusim.studies.tune import tune

__version__ = "0.1.0"

sys.meta_path.insert(0, MovedModules())

# Imported on first use, so that each command loads only what it needs.
_LAZY = {
    "Support": "studies.support",
    "by_line": "studies.by_line",
    "calibrate": "studies.calibrate",
    "cast_file": "studies.checkpoint",
    "check": "studies.support",
    "compare_schemes": "studies.models.quantize",
    "quantize_model": "studies.models.quantize",
    "explain": "studies.explain",
    "record_casts": "studies.audit",
    "load_kernels": "cpp.kernels",
    "run_cpp": "cpp.programs",
    "run_project": "cpp.project.running",
    "replay": "studies.replay",
    "run_script": "frontends.scripts",
    "run_trace": "frontends.trace",
    "sweep": "studies.sweep",
    "tune": "studies.tune",
    "vendor_imports": "frontends.scripts",
    "write_trace": "frontends.trace",
}

__all__ = [
    "Chip",
    "Device",
    "FileError",
    "Finding",
    "Location",
    "NpusimError",
    "ProgramError",
    "Result",
    "Support",
    "UsageError",
    "anti_quantize",
    "by_line",
    "calibrate",
    "cast",
    "cast_file",
    "check",
    "codes",
    "compare_schemes",
    "convert",
    "device",
    "estimate",
    "explain",
    "load_chip",
    "load_kernels",
    "quantize",
    "quantize_model",
    "record_casts",
    "replay",
    "run_cpp",
    "run_project",
    "run_script",
    "run_trace",
    "sweep",
    "tune",
    "vendor_imports",
    "write_trace",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'npusim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"npusim.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
