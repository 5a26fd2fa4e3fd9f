"""Writing a file so that a reader, or a crash, finds the old one or the new one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from eluderjax.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path beside `path`, which takes its place if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def prepare_folder(folder: Path) -> None:
    """Make the folder, and prove that it takes a file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{uuid.uuid4().hex}"
        probe.touch()
        probe.unlink()
    except (OSError, ValueError) as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error
        reason = getattr(reason, "strerror", None) or reason
        raise InputError(f"cannot write in the folder {str(folder)!r}: {reason}.") from None
