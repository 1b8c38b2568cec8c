"""Writes bundles into a folder that may hold the user's own files too."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ztp_apply.model.objects import listing
from ztp_apply.payload.findings import RefusedError
from ztp_apply.tools.bundle.rules.packing import PREFIX, heading


def refuse_to_read_own_output(flag: str, folder: str, inputs: Sequence[str]) -> None:
    if not folder:  # as from an unset variable; it would mean this folder
        raise RefusedError("a path is empty")
    for given in inputs:
        if given not in ("-", "") and Path(folder).resolve().is_relative_to(Path(given).resolve()):
            raise RefusedError(
                f"{flag} {folder} is within the input {given}, so the next run would bundle this one; "
                "choose a folder outside it"
            )


class Folder:
    """All files are written before any is put in place, so that a full disk leaves the last run's whole."""

    def __init__(self, path: Path, staging: Path) -> None:
        self._path, self._staging = path, staging
        self._kept: set[str] = set()
        self.removed: list[str] = []

    def add(self, name: str, text: str, is_secret: bool = False) -> None:
        (self._staging / name).touch(0o600 if is_secret else 0o666)
        (self._staging / name).write_bytes(text.encode())

    def keep(self, name: str) -> bool:
        """Leaves an earlier run's file in place. False if there is none."""
        self._kept.add(name)
        return _is_ours(self._path / name)

    def commit(self) -> None:
        """Puts the new files in place, and removes the other files of earlier runs."""
        names = {path.name for path in self._staging.iterdir()}
        present = {path.name: _is_ours(path) for path in self._path.iterdir()}
        if foreign := sorted(name for name in names if not present.get(name, True)):
            raise RefusedError(
                f"{self._path} has {listing(foreign)}, which bundle did not write and will not overwrite; "
                "move that away, or choose another folder"
            )
        for name in names:
            (self._staging / name).replace(self._path / name)
        self.removed = sorted(name for name in present.keys() - names - self._kept if present[name])
        for name in self.removed:
            (self._path / name).unlink()


@contextmanager
def staged(path: Path) -> Iterator[Folder]:
    """Commits at the end of the block. After an exception, nothing is left of it."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{PREFIX}", dir=path) as staging:
            folder = Folder(path, Path(staging))
            yield folder
            folder.commit()
    except OSError as error:
        cause = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise RefusedError(f"cannot write to {path}: {cause}") from None
    except RefusedError:
        for empty in made:
            empty.rmdir()
        raise


def _is_ours(path: Path) -> bool:
    if path.suffix != ".yaml" or path.is_symlink() or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(1000).rstrip() == heading(path.name)
