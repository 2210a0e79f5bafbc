"""Replaces a file atomically: afterwards it is either unchanged or completely written."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields an empty file beside `path`, which replaces `path` unless the block raises. Links are followed."""
    target = Path(os.path.realpath(path))
    exists = os.path.lexists(target)
    if exists and not target.is_file():
        raise ValueError(f"{path} is not a regular file")
    # A rename needs only the folder's permission. `access` lets root write anything, so the mode is asked too.
    if exists and not (target.stat().st_mode & _ANY_WRITE and os.access(target, os.W_OK)):
        raise ValueError(f"{path} is read-only; make it writable, or choose another file")
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        status = (target if exists else draft).stat()
        _give_owners(draft, status, path)  # Any refusal should come before the work.
        yield draft
        # Some writers put a new file in the draft's place.
        _give_owners(draft, status, path)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copystat(target, draft)  # For access control lists, and other extended attributes.
            os.utime(draft)
        draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_store(path: Path) -> Iterator[Path]:
    """The same for a Zarr store, which is a folder. No other folder is replaced."""
    target = Path(os.path.realpath(path))
    exists = os.path.lexists(target)
    if exists and not any((target / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray")):
        raise ValueError(f"{path} exists, and is not a Zarr store")
    if exists and not (target.stat().st_mode & _ANY_WRITE and os.access(target, os.W_OK)):
        raise ValueError(f"{path} is read-only; make it writable, or choose another file")
    hidden = f".{target.name[:50]}.{os.urandom(4).hex()}"
    draft, old = target.with_name(f"{hidden}.partial"), target.with_name(f"{hidden}.old")
    try:
        draft.mkdir(0o700 if exists else 0o777)
        status = (target if exists else draft).stat()
        _give_owners(draft, status, path)
        yield draft
        draft.chmod(stat.S_IMODE(status.st_mode))
        for file in filter(Path.is_file, draft.rglob("*")):
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        if exists:
            target.rename(old)
        draft.rename(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (draft, old):
            shutil.rmtree(folder, ignore_errors=True)


def _give_owners(draft: Path, status: os.stat_result, path: Path) -> None:
    """Gives the draft the group in `status`, and the owner too if that is permitted."""
    for owner in (status.st_uid, -1):
        with suppress(OSError):
            return os.chown(draft, owner, status.st_gid)
    group_matters = (status.st_mode & stat.S_IRWXG) >> 3 != status.st_mode & stat.S_IRWXO
    if group_matters and draft.stat().st_gid != status.st_gid:
        raise ValueError(f"{path} would lose its group, which you are not in; remove it first, or choose another file")
