"""Does once the work that is the same for many sites.

Nearly all of a site's objects are the next site's too. Each step on the way from a Policy to a bundle hands
on the very same Python object where its input was the same, and so the next step can tell by identity, which
costs far less than a comparison. That holds up only because no step changes what it is given.

The results of a few sites are kept. Whatever is not found among them is simply worked out again.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

from ztp_apply.model.objects import compact_json

MOST_KEPT = 1024  # results of one function

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


def reused(function: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Make a pure function return its earlier result when it gets the very same arguments again."""
    # The arguments are kept beside each result, so that no other object can get one of their ids.
    kept: OrderedDict[tuple[int, ...], tuple[_Result, object]] = OrderedDict()

    @wraps(function)
    def reusing(*arguments: *_Arguments) -> _Result:
        key = tuple(map(id, arguments))
        if key in kept:
            kept.move_to_end(key)
            return kept[key][0]
        result = function(*arguments)
        kept[key] = (result, arguments)
        if len(kept) > MOST_KEPT:
            kept.popitem(last=False)
        return result

    return reusing


@reused
def content_key(value: object) -> str:
    """Return a text by which a cache finds an equal value. It tells 1 from True, and minds order."""
    return compact_json(value)
