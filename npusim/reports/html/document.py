"""What every page has: the document around it, its headline figures and its list of facts."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from npusim.files import write_text
from npusim.files.disk import PathLike
from npusim.reports.html.markup import tag


def write_page(path: PathLike, title: str, body: Iterable[Element]) -> None:
    style = tag("style")
    style.text = (files(__package__) / "style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"npusim: {title}"),
        style,
    )
    document = tag("html", head, tag("body", tag("h1", title), *body), lang="en")
    write_text(path, f"<!DOCTYPE html>\n{tostring(document, 'unicode', method='html')}\n")


def figures(*pairs: tuple[str, str]) -> Element:
    """Each pair is a value and what it means."""
    return tag("div.figures", *(tag("div", tag("b", value), meaning) for value, meaning in pairs))


def facts(rows: Mapping[str, object]) -> Element:
    """Rows without text are left out."""
    return tag("dl", *(part for term, text in rows.items() if text for part in (tag("dt", term), tag("dd", str(text)))))
