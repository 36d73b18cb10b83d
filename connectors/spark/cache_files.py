"""Compiled code as files that can go to other machines, so that a cluster compiles once.

They are Numba's own cache files. It passes over those for another source, version or processor.
"""

from pathlib import Path
from types import FunctionType

from numba.core.caching import FunctionCache

import stream_resample
from stream_resample.atomic import replacing
from stream_resample.kernels.compiled import CACHED

CacheFiles = dict[str, dict[str, bytes]]
"""By source file within the package, the name and content of each cache file."""

_PACKAGE = Path(stream_resample.__file__).parent


def used_cache_files() -> CacheFiles:
    """Of the kernels that this process has run."""
    files: CacheFiles = {}
    for kernel in (kernel for kernel in CACHED if kernel.signatures):
        source = Path(kernel.py_func.__code__.co_filename)
        pattern = f"{source.stem}.{kernel.py_func.__qualname__}-*.nb[ci]"
        files.setdefault(source.relative_to(_PACKAGE).as_posix(), {}).update(
            {path.name: path.read_bytes() for path in Path(kernel.stats.cache_path).glob(pattern)}
        )
    return files


def install_cache_files(files: CacheFiles) -> None:
    """A kernel that already has an index here keeps its own files, which that index numbers."""
    for source, contents in files.items():
        folder = _cache_folder(_PACKAGE / source)
        for index in (name for name in contents if name.endswith(".nbi")):
            if folder is not None and not (folder / index).exists():
                stem = index.removesuffix("nbi")
                for name in sorted(name for name in contents if name.startswith(stem)):
                    with replacing(folder / name) as draft:  # the index sorts last
                        draft.write_bytes(contents[name])


def _cache_folder(source: Path) -> Path | None:
    """Where Numba would cache a function from this file. None if it can write nowhere."""
    probe = FunctionType((lambda: None).__code__.replace(co_filename=str(source)), {})
    try:
        return Path(FunctionCache(probe).cache_path)
    except RuntimeError:
        return None
