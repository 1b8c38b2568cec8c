"""The kubernetes package imports all of its parts at once, which takes as long as the rest of the start."""

import sys
from importlib.util import find_spec, module_from_spec


def import_parts_on_demand() -> None:
    """Registers its packages without running their __init__, which only imports. For a process of our own."""
    for name in ("kubernetes", "kubernetes.utils"):
        if name not in sys.modules and (spec := find_spec(name)):
            sys.modules[name] = module_from_spec(spec)
