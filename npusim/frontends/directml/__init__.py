"""DirectML."""
