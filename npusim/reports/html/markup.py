"""The page is built as a tree of elements, so users' text can never become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from npusim.reports.text import printable

PANEL_WIDTH = 520  # of a chart that shares its row with another
Child = Element | str | None


def tag(name: str, *children: Child, **attributes: object) -> Element:
    """`tag("text.note", "hello", text_anchor="end")` has the class `note` and the attribute `text-anchor`."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), f"{round(value, 2):g}" if isinstance(value, float) else str(value))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def panel(title: str, *children: Child, wide: bool = False) -> Element:
    return tag("section.wide" if wide else "section", tag("h3", title), *children)


def note(text: str) -> Element:
    return tag("p.note", text)


def legend(entries: Iterable[tuple[str, str]]) -> Element:
    """Each entry is a colour's class and its meaning."""
    return tag("p.legend", *(tag("span", tag(f"i.{colour}"), meaning) for colour, meaning in entries))


def table(headers: Sequence[str], rows: Iterable[Sequence[Child]]) -> Element:
    """A header that starts with `>` marks a column of numbers."""
    styles = [".number" if header.startswith(">") else "" for header in headers]
    head = tag("tr", *(tag(f"th{style}", text.removeprefix(">")) for style, text in zip(styles, headers, strict=True)))
    body = (tag("tr", *(tag(f"td{style}", cell) for style, cell in zip(styles, row, strict=True))) for row in rows)
    return tag("table", head, *body)


def svg(width: int, height: float, description: str, *children: Child) -> Element:
    return tag("svg", *children, viewBox=f"0 0 {width} {height:g}", role="img", aria_label=description)


def box(colour: str, x: float, y: float, width: float, height: float, tip: str = "", **attributes: object) -> Element:
    title = tag("title", tip) if tip else None
    return tag(f"rect.{colour}", title, x=x, y=y, width=width, height=height, **attributes)


def label(text: str, x: float, y: float, anchor: str = "start", style: str = "") -> Element:
    return tag(f"text.{anchor}.{style}" if style else f"text.{anchor}", text, x=x, y=y)


def line(style: str, x1: float, y1: float, x2: float, y2: float) -> Element:
    return tag(f"line.{style}", x1=x1, y1=y1, x2=x2, y2=y2)
