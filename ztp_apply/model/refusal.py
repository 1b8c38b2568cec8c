"""How any step of a desk command says that it cannot go on."""


class RefusedError(Exception):
    """Each argument is one problem, with its way out."""
