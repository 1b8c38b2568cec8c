"""Keeps the kubernetes package from importing all of its parts, which would double the start-up time."""

import sys
from importlib.util import find_spec, module_from_spec


def import_parts_on_demand() -> None:
    """Register the package without running its __init__ files, which do nothing but import its parts.

    This changes what `import kubernetes` gives, so only a command that owns its process may call it.
    """
    for name in ("kubernetes", "kubernetes.utils"):
        if name in sys.modules:
            continue
        spec = find_spec(name)
        if spec:
            sys.modules[name] = module_from_spec(spec)
