"""The flags by which `check`, `plan` and `bundle` name their input."""

from argparse import ArgumentTypeError, Namespace
from typing import Any

from ztp_apply.flags import Parser
from ztp_apply.model.names import suggestion
from ztp_apply.payload.findings import Code
from ztp_apply.tools.formats import frame
from ztp_apply.tools.site import Request, read_frame


def add_input(parser: Parser) -> None:
    """Add the paths, and the flags that say how to read them."""
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a file, a directory, or - for standard input"
    )
    for flag, metavar, purpose in (
        ("--clusters", "PATH", "ClusterInstances or ManagedClusters: each gets the Policies placed on it"),
        ("--exclude", "KIND/NAME", "leave it out"),
        ("--crds", "PATH", "validate custom resources against these CRDs; needs ztp-apply[schemas]"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{purpose}; repeatable")


def add_job(parser: Parser) -> None:
    """Add the flags that shape a bundle's Job."""
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the Job; repeatable"
    )
    parser.add_argument("--image-based", action="store_true", help="keep node configuration in the payload")


def add_strictness(parser: Parser, strict: str, ignore: str) -> None:
    """Add --strict and --ignore, with these help texts."""
    parser.add_argument("--strict", action="store_true", help=strict)
    parser.add_argument(
        "--ignore", action="extend", type=_codes, default=[], metavar="CODE", help=f"{ignore}; repeatable"
    )


def _codes(text: str) -> list[Code]:
    """Read one code, or several with commas between them."""
    words = [word.strip() for word in text.split(",")]
    for word in words:
        if word not in tuple(Code):
            raise ArgumentTypeError(f"there is no code {word!r}{suggestion(word, Code)}".removesuffix("?"))
    return list(map(Code, words))


def request(flags: Namespace, **rest: Any) -> Request:
    """Return the request for the flags of `add_input`, with these other fields."""
    return Request(flags.paths, flags.clusters, flags.exclude, flags.crds, **rest)


def bundle_request(flags: Namespace, has_hub: bool, allows_secrets: bool, allows_races: bool) -> Request:
    """Return the request for the flags of `add_input` and `add_job`. Raise RefusedError for a bad --set."""
    defaults = read_frame().variables | frame.DEFAULTS
    chosen = frame.read_assignments(flags.set)
    frame.settings_of(defaults | chosen)  # This refuses a setting that a bundle's Job cannot have.
    return request(
        flags,
        defaults=defaults,
        chosen=chosen,
        is_for_bundle=True,
        image_based=flags.image_based,
        has_hub=has_hub,
        allows_secrets=allows_secrets,
        allows_races=allows_races,
    )
