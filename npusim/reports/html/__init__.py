"""One self-contained page about a run, with its charts as inline SVG. It has no script and fetches nothing."""

from npusim.reports.html.page import write_html

__all__ = ["write_html"]
