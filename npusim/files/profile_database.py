"""The launches in the profiler's SQLite database, as the cells that its CSV tables would have."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from npusim.errors import FileError
from npusim.files.disk import reading
from npusim.files.profile_tables import Cells, Row

_SIGNATURE = b"SQLite format 3\0"
_TABLES = ("COMPUTE_TASK_INFO", "TASK", "STRING_IDS")
_TEXTS = {  # each field's column, which holds an id in STRING_IDS
    "name": "name",
    "kind": "opType",
    "engine": "taskType",
    "shape": "inputShapes",
    "output_shape": "outputShapes",
    "src": "inputDataTypes",
    "dst": "outputDataTypes",
}
_COUNTERS = {  # each counter's field, and what it is divided by: times are in nanoseconds
    "aiv_vec_time": ("vector_time", 1000),
    "aiv_total_time": ("core_time", 1000),
    "aiv_total_cycles": ("core_cycles", 1),
}
_LAUNCHES = """
    SELECT info.*, task.startNs, task.endNs, task.deviceId
    FROM COMPUTE_TASK_INFO AS info JOIN TASK AS task USING (globalTaskId) ORDER BY task.startNs
"""


def is_database(path: Path) -> bool:
    with reading(path):
        if not path.is_file():  # reading from a pipe would use up the start of its table
            return False
        with path.open("rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE


def database_rows(path: Path) -> list[Row]:
    """Launches are numbered from 1 in the order that they started, in place of lines."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
            database.row_factory = sqlite3.Row
            return _rows(path, database)
    except (sqlite3.Error, IndexError, TypeError) as error:
        raise FileError(
            f"{path} is damaged, or is not laid out as the profiler's database is: {error}. "
            "Export the profile as text, and give its kernel_details.csv or op_summary_*.csv."
        ) from None


def _rows(path: Path, database: sqlite3.Connection) -> list[Row]:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if missing := [name for name in _TABLES if name not in tables]:
        raise FileError(
            f"{path} has no table {missing[0]}, so it lists no kernels. "
            "Give the profiler's folder, or its ascend_pytorch_profiler*.db or msprof*.db."
        )
    texts = {key: str(text) for key, text in database.execute("SELECT id, value FROM STRING_IDS")}
    counters: dict[int, Cells] = defaultdict(dict)
    if "TASK_PMU_INFO" in tables:
        for task, name, value in database.execute("SELECT globalTaskId, name, value FROM TASK_PMU_INFO"):
            if texts.get(name) in _COUNTERS and isinstance(value, int | float):
                field, divisor = _COUNTERS[texts[name]]
                counters[task][field] = str(value / divisor)
    rows = []
    for number, launch in enumerate(map(dict, database.execute(_LAUNCHES)), 1):
        cells = {field: texts.get(launch.get(column), "N/A").strip('"') for field, column in _TEXTS.items()}
        cells["duration"] = str((launch["endNs"] - launch["startNs"]) / 1000)
        cells["cores"] = str(launch.get("blockDim", launch.get("blockNum")))
        cells["device"] = str(launch["deviceId"])
        rows.append((number, cells | counters.get(launch["globalTaskId"], {})))
    return rows
