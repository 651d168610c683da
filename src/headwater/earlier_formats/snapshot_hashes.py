"""Version 0.1 noted a hash of rounded values in each snapshot. A snapshot is never rewritten, so it stays valid."""

from collections.abc import Mapping
from typing import Any

from headwater.project.spec import digest


def hash_of_0_1(root: Mapping[str, Any], subcollections: Mapping[str, Any]) -> str:
    return digest(_rounded(root), _rounded(subcollections))


def _rounded(value: Any) -> object:
    if type(value) is dict:
        return {
            name: float(f"{each:.12g}") + 0.0 if type(each) is float else _rounded(each)
            for name, each in sorted(value.items())
        }
    return list(map(_rounded, value)) if type(value) is list else value
