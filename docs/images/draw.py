"""Draws report.png and sweep.png again: python docs/images/draw.py. Needs Chromium and the `plot` extra."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import npusim
from npusim.reports.html import write_html
from npusim.reports.plots import write_plot
from npusim.studies.sweep import sweep

HERE = Path(__file__).resolve().parent
RULE = 0xE1, 0xE5, 0xEB  # the page's colour for the line above a panel
OFFLINE = "--no-first-run --disable-background-networking --disable-component-update --disable-sync --disable-quic"


def screenshot(page: Path, picture: Path, width: int, height: int) -> None:
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        sys.exit("Install Chromium, and put it on PATH.")
    options = ["--headless", "--disable-gpu", "--hide-scrollbars", *OFFLINE.split()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # it will not start as root otherwise
    options += [f"--user-data-dir={page.parent / 'profile'}", f"--window-size={width},{height}"]
    subprocess.run([browser, *options, f"--screenshot={picture}", page.as_uri()], check=True, capture_output=True)


def top_rows(picture: Image.Image, count: int) -> Image.Image:
    """The page down to the rule that ends its first `count` rows of panels."""
    rules = np.flatnonzero((np.asarray(picture)[:, 30:70] == RULE).all(axis=(1, 2)))
    return picture.crop((0, 0, picture.width, rules[count]))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        page, shot, plot = (Path(folder, name) for name in ("report.html", "report.png", "sweep.png"))
        write_html(npusim.estimate("float32", "float16", "4096x4096"), page)
        screenshot(page, shot, 1120, 1400)
        write_plot(sweep("float32", "float16", "4096x4096", vary={"cores": "1..24", "buffers": "1,2"}), plot)
        pictures = {shot.name: top_rows(Image.open(shot).convert("RGB"), 2), plot.name: Image.open(plot).convert("RGB")}
    for name, picture in pictures.items():
        picture.quantize(256, Image.Quantize.MEDIANCUT).save(HERE / name, optimize=True)
