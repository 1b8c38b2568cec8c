"""How any step says that there can be no bundle."""


class BundleRefusedError(Exception):
    """Each argument is one problem, with its way out."""
