"""Serves a program's host code. Each module here adds its calls to `ON_HOST`."""

from npusim.cpp.host import acl_runtime, aclnn_cast
from npusim.cpp.host.server import Host

__all__ = ["Host", "acl_runtime", "aclnn_cast"]
