import sys
from pathlib import Path

import pytest

import npusim


def test_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    Path("model.py").write_text("import torch")
    done = cli("audit", "model.py")
    assert done.exit_code == 2 and "pip install 'npusim[torch]'" in done.stderr
    with pytest.raises(npusim.UsageError, match=r"npusim\[torch\]"), npusim.record_casts():
        pass


def test_a_missing_script_is_named(cli):
    done = cli("audit", "absent.py")
    assert done.exit_code == 2 and "absent.py" in done.stderr
