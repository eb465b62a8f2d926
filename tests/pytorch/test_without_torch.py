import sys
from pathlib import Path

import pytest

import npusim


def test_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    Path("model.py").write_text("import torch")
    done = cli("audit", "model.py")
    assert done.exit_code == 2 and 'pip install ".[torch]"' in done.stderr
    with pytest.raises(npusim.UsageError, match=r"\.\[torch\]"), npusim.record_casts():
        pass


def test_a_missing_script_is_named(cli):
    done = cli("audit", "absent.py")
    assert done.exit_code == 2 and "absent.py" in done.stderr


def test_check_says_that_pytorch_does_not_ask_for_float64():
    assert "give float32 instead" in npusim.check("float32", "float64").reason
    assert "PyTorch" not in npusim.check("float64", "float32").reason
