"""Writes a bundle into a folder that may hold the user's own files too."""

import tempfile
from pathlib import Path

from ztp_apply.model.objects import listing
from ztp_apply.tools.bundle.rules.packing import PAYLOAD_FILE, PREFIX, Files, heading
from ztp_apply.tools.bundle.rules.refusal import BundleRefusedError


def refuse_to_read_own_output(folder: Path, inputs: list[str]) -> None:
    for given in inputs:
        if given != "-" and folder.resolve().is_relative_to(Path(given).resolve()):
            raise BundleRefusedError(
                f"--directory {folder} is within the input {given}, so the next run would bundle this one; "
                "choose a folder outside it"
            )


def write(folder: Path, files: Files, is_secret: bool) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = {path.name: _is_ours(path) for path in folder.iterdir() if path.name.startswith(PREFIX)}
        if foreign := [name for name in files if not present.get(name, True)]:
            raise BundleRefusedError(
                f"{folder} has {listing(foreign)}, which bundle did not write and will not overwrite; "
                "move that away, or choose another folder"
            )
        # All are written before any is put in place, so that a full disk leaves the last bundle whole.
        with tempfile.TemporaryDirectory(prefix=f".{PREFIX}", dir=folder) as staging:
            for name, text in files.items():
                Path(staging, name).write_bytes(text.encode())
            if is_secret:
                Path(staging, PAYLOAD_FILE).chmod(0o600)
            for name in files:
                Path(staging, name).replace(folder / name)
        for name, is_ours in present.items():
            if is_ours and name not in files:
                (folder / name).unlink()
    except OSError as error:
        cause = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise BundleRefusedError(f"cannot write to {folder}: {cause}") from None


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.readline(1000).rstrip() == heading(path.name)
