"""Writes bundles into a folder that may hold the user's own files too.

A file is the bundle's only if its first line says so. New files are first written to a hidden staging
folder, and are put in place only when all are there, so that a full disk leaves the last run's files whole.
A run locks the folder, so any staging folder that it finds there was left by a run that was killed.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path

from ztp_apply.model.objects import listing
from ztp_apply.payload.findings import RefusedError
from ztp_apply.tools.formats.packing import PREFIX, is_installer_file
from ztp_apply.tools.inputs.own_output import starts_with_heading

_STAGING_PREFIX = f".{PREFIX}"
_STAGING_NAME = re.compile(rf"{re.escape(_STAGING_PREFIX)}\w{{8}}")
_GIT_IGNORE = ".gitignore"


class Layout(StrEnum):
    """What a folder is for, named by the flag that writes it."""

    EACH_SITE = "--each-site"  # a hub ConfigMap for each site, and a kustomization
    DIRECTORY = "--directory"  # the files of one site's installer

    @staticmethod
    def of(file_name: str) -> "Layout":
        return Layout.DIRECTORY if is_installer_file(file_name) else Layout.EACH_SITE


def refuse_to_read_own_output(layout: Layout, folder: str, inputs: Sequence[str]) -> None:
    """Raise RefusedError if the next run would take the folder's files for input."""
    if not folder:  # An unset variable gives this, and it would mean the current folder.
        raise RefusedError("a path is empty")
    for given in inputs:
        if given not in ("-", "") and Path(folder).resolve().is_relative_to(Path(given).resolve()):
            raise RefusedError(
                f"{layout} {folder} is within the input {given}, so the next run would bundle this one; "
                "choose a folder outside it"
            )


class Folder:
    """The files of earlier runs, and those that replace them. With no `staging`, nothing is written."""

    def __init__(self, path: Path, staging: Path | None) -> None:
        self.path = path
        self._staging = staging
        self._staged: list[str] = []
        self.names = {entry.name for entry in path.iterdir()} if path.exists() else set()
        self.own_names = {name for name in self.names if _is_own_file(path / name)}

    def read(self, name: str) -> str | None:
        """Return an earlier run's file, or None. Line ends and a byte order mark are Git's or an editor's."""
        if name not in self.own_names:
            return None
        return (self.path / name).read_text(encoding="utf-8-sig", errors="replace")

    def stage(self, name: str, text: str, is_secret: bool = False) -> None:
        """Write a file for `commit` to put in place."""
        self._staged.append(name)
        if self._staging:
            (self._staging / name).touch(0o600 if is_secret else 0o666)
            (self._staging / name).write_bytes(text.encode())

    def commit(self, to_remove: Collection[str]) -> None:
        """Put the staged files in place in their order, and then remove these files of earlier runs."""
        foreign = sorted((self.names - self.own_names).intersection(self._staged))
        if foreign:
            raise RefusedError(
                f"{self.path} has {listing(foreign)}, which bundle did not write and will not overwrite; "
                "move that away, or choose another folder"
            )
        if not self._staging:
            return
        for name in self._staged:
            (self._staging / name).replace(self.path / name)
        for name in to_remove:
            (self.path / name).unlink()


@contextmanager
def opened(path: Path, layout: Layout, is_dry_run: bool) -> Iterator[Folder]:
    """Give the folder for one run. Whatever is not committed within the block leaves no trace."""
    try:
        with ExitStack() as stack:
            staging = None
            if not is_dry_run:
                stack.enter_context(_created(path))
                stack.enter_context(_locked(path))
                _remove_stale_staging(path)
                staging = Path(stack.enter_context(tempfile.TemporaryDirectory("", _STAGING_PREFIX, path)))
                (staging / _GIT_IGNORE).write_text("*\n")  # If this run is killed, `git add` passes it over.
            folder = Folder(path, staging)
            _refuse_other_layout(folder, layout)
            yield folder
    except OSError as error:
        is_file = isinstance(error, FileExistsError | NotADirectoryError)
        cause = "it is not a directory" if is_file else error.strerror
        raise RefusedError(f"cannot {'read' if is_dry_run else 'write to'} {path}: {cause}") from None


@contextmanager
def _created(path: Path) -> Iterator[None]:
    """Create the folder and its parents, and remove them again if the run is refused."""
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except RefusedError:
        for folder in missing:
            if not any(folder.iterdir()):
                folder.rmdir()
        raise


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock that the kernel releases when this process ends, however it ends."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    except BlockingIOError:
        raise RefusedError(f"another bundle command is writing to {path}; wait for it to end") from None
    finally:
        os.close(descriptor)


def _remove_stale_staging(path: Path) -> None:
    """Remove each folder that has a staging folder's name, and holds only what one can hold."""
    for folder in path.iterdir():
        if not _STAGING_NAME.fullmatch(folder.name) or folder.is_symlink() or not folder.is_dir():
            continue
        files = (file for file in folder.iterdir() if file.name != _GIT_IGNORE)
        if all(_is_own_file(file) or file.lstat().st_size == 0 for file in files):
            shutil.rmtree(folder)


def _refuse_other_layout(folder: Folder, layout: Layout) -> None:
    others = sorted(name for name in folder.own_names if Layout.of(name) is not layout)
    if others:
        raise RefusedError(
            f"{folder.path} has {listing(others, 3)}, which bundle {Layout.of(others[0])} wrote; "
            f"give {layout} a folder of its own"
        )


def _is_own_file(path: Path) -> bool:
    return path.suffix == ".yaml" and not path.is_symlink() and path.is_file() and starts_with_heading(path)
