"""An audit as sections, which the terminal and the page both show."""
