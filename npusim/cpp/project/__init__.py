"""Operator projects: the host side is built and run first, and what it decides shapes the build of the kernel."""
