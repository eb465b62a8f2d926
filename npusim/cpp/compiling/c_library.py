"""The device has no C library, so kernels freely give their own functions and constants its names."""

import re

# Not sqrt, abs, min or max, which the vendor's compiler has built in.
_FUNCTIONS = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh div erf erfc exp exp2 expm1 fabs
    floor fma fmax fmin fmod frexp gamma hypot index isfinite isinf isnan j0 j1 ldexp lgamma log log10 log1p log2 modf
    nan pow rand random remainder rint round select signbit sin sinh tan tanh tgamma trunc y0 y1"""
_NAMES = {name + suffix for name in _FUNCTIONS.split() for suffix in ("", "f")}
_MACROS = r"M_[A-Z0-9_]+|INFINITY|NAN|HUGE_VALF?|MAXFLOAT|RAND_MAX|EOF|BUFSIZ"
_TYPE = r"(?:float|double|half|bool|u?int\w*|namespace|T)"
# Only what starts a line can be outside any class or function.
_DECLARED = re.compile(rf"^(?:\w[^(){{}};=\n]*[ \t])?{_TYPE}[ \t]+(\w+)\s*[(=\[{{]", re.MULTILINE)


def names_given_up(text: str, kernel: str) -> list[str]:
    """Preprocessor lines that leave to a kernel's text the names that it defines. They follow the library's headers."""
    lines = [f"#undef {name}" for name in sorted(set(re.findall(rf"\b({_MACROS})\s*=(?!=)", text)))]
    declared = _NAMES.intersection(_DECLARED.findall(text))
    own = [name for name in sorted(declared) if name != kernel and f"std::{name}" not in text]
    return lines + [f"#define {name} own_{name}" for name in own]
