"""From source files to an executable, through a cache."""
