"""The page of a quantised model: each scheme's error, by kind of layer and by depth."""

import math
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from npusim.files.disk import PathLike
from npusim.numerics.statistics import Statistics
from npusim.reports.html.document import facts, write_page
from npusim.reports.html.markup import PANEL_WIDTH, label, legend, line, note, panel, svg, table, tag
from npusim.reports.quantize import RANKING_HEADERS, decibels, left_alone_text, ranking_notes, ranking_row, scope_text
from npusim.studies.models.layers import layer_of
from npusim.studies.models.quantize import QuantisedModel

_COLOURS = ("mte2", "mte3", "vector", "scalar", "memory", "working", "waiting")
_MOST_PANELS = 24
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 12, 8, 168
_DEPTH = re.compile(r"(?<![^.])\d+(?![^.])")

Layers = dict[int, list[str]]  # the names of the tensors at each depth


def write_schemes_page(model: str, outcomes: Sequence[QuantisedModel], path: PathLike) -> None:
    first, drawn = outcomes[0], [outcome for outcome in outcomes if outcome.results]
    body = [
        facts({"Quantised": scope_text(first), "Left alone": left_alone_text(first)}),
        table(RANKING_HEADERS, map(ranking_row, outcomes)),
        *map(note, ranking_notes(outcomes)),
    ]
    if drawn:
        body += _by_layer(drawn, _kinds([entry.name for entry in first.chosen]))
    write_page(path, f"{model} on {first.chip.name}", body)


def _kinds(names: Sequence[str]) -> dict[str, Layers]:
    """Tensors are of one kind if their names differ only in numbers. The first number is the depth."""
    kinds: dict[str, Layers] = {}
    for name in names:
        depth = _DEPTH.search(name)
        layers = kinds.setdefault(_DEPTH.sub("*", layer_of(name)), {})
        layers.setdefault(int(depth[0][:9]) if depth else 0, []).append(name)
    return {kind: dict(sorted(layers.items())) for kind, layers in kinds.items()}


def _snr(outcome: QuantisedModel, names: Sequence[str]) -> float | None:
    return sum((outcome.results[name].statistics or Statistics() for name in names), Statistics()).snr_db


def _by_layer(outcomes: Sequence[QuantisedModel], kinds: dict[str, Layers]) -> Iterator[Element]:
    yield tag("h2", "SNR in dB by kind of layer")
    rows = []
    for kind, layers in kinds.items():
        names = [name for each in layers.values() for name in each]
        rows.append([kind, *(decibels(_snr(outcome, names)) for outcome in outcomes)])
    yield table(["layer", *(f">{outcome.scheme}" for outcome in outcomes)], rows)

    curves = {
        kind: [{depth: _snr(outcome, names) for depth, names in layers.items()} for outcome in outcomes]
        for kind, layers in list(kinds.items())[:_MOST_PANELS]
    }
    values = [snr for each in curves.values() for curve in each for snr in curve.values() if snr is not None]
    if not values:
        return
    ticks = range(5 * math.floor(min(values) / 5), 5 * math.floor(max(values) / 5) + 6, 5)
    yield tag("h2", "SNR in dB by depth")
    yield note("Higher is better: 6 dB is about one more bit. Point at a dot for its figure.")
    schemes = [str(outcome.scheme) for outcome in outcomes]
    yield tag("div.panels", *(_chart(kind, schemes, each, ticks) for kind, each in curves.items()))
    if len(kinds) > _MOST_PANELS:
        yield note(f"The first {_MOST_PANELS} of {len(kinds):,} kinds are drawn.")


def _chart(kind: str, schemes: Sequence[str], curves: Sequence[dict[int, float | None]], ticks: range) -> Element:
    depths = list(curves[0])
    places = {
        depth: _LEFT + (PANEL_WIDTH - _LEFT - _RIGHT) * (index + 0.5) / len(depths)
        for index, depth in enumerate(depths)
    }

    def height(snr: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (snr - ticks[0]) / (ticks[-1] - ticks[0])

    parts = []
    for tick in ticks[:: math.ceil(len(ticks) / 8)]:
        y = height(tick)
        parts += [line("grid", _LEFT, y, PANEL_WIDTH - _RIGHT, y), label(f"{tick} dB", _LEFT - 6, y + 4, "end")]
    for depth in depths[:: math.ceil(len(depths) / 10)]:
        parts.append(label(str(depth), places[depth], _BOTTOM + 16, "middle"))
    colours = [_COLOURS[index % len(_COLOURS)] for index in range(len(schemes))]
    for scheme, colour, curve in zip(schemes, colours, curves, strict=True):
        points = {depth: snr for depth, snr in curve.items() if snr is not None}
        path = " ".join(f"{places[depth]:.1f},{height(snr):.1f}" for depth, snr in points.items())
        parts.append(tag(f"polyline.{colour}", points=path, style="fill:none;stroke:var(--colour);stroke-width:1.5"))
        for depth, snr in points.items():
            tip = tag("title", f"{scheme}, layer {depth}: {snr:.1f} dB")
            parts.append(tag(f"circle.{colour}", tip, cx=places[depth], cy=height(snr), r=2.5))
    chart = svg(PANEL_WIDTH, _BOTTOM + 22, f"The SNR of {kind} in each layer", *parts)
    return panel(kind, chart, legend(zip(colours, schemes, strict=True)))
