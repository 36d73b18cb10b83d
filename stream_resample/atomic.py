"""Write a file so that readers see the old one or the whole new one, even after a crash."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name}.{secrets.token_hex(4)}.part")
    try:
        draft.touch()
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if final.exists():
            shutil.copymode(final, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
