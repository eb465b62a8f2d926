"""Showing results: in the terminal, as a timeline, and as a page."""
