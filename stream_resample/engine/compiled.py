"""How this package calls Numba.

Compiled code never allocates, so reference counting is off. `fastmath` is off too: it would let
the order of a sum, and so a verdict, depend on the machine.
"""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _source_digest() -> int:
    package = Path(__file__).parent.parent
    sources = [*package.glob("engine/*.py"), *package.glob("samplers/*.py")]
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))


# Numba checks only a kernel's own file for edits, so the files that it calls into go in its name.
_DIGEST = _source_digest()


def compiled(function: Function) -> Function:
    """Mark a function that compiled code calls."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `compiled`, for a function so small and hot that a call would cost more than it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def expanded(function: Function) -> Function:
    """Pasted into its caller: without reference counts, that is how a function returns a view."""
    return cast(Function, numba.njit(inline="always")(function))


def kernel(function: Function) -> Function:
    """Mark a function that Python calls. It compiles on first use and is cached on disk."""
    function.__qualname__ = f"{function.__name__}_{_DIGEST:08x}"
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    # With nowhere to write, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def entry_point(function: Any, *example: Any) -> Callable[..., Any]:
    """The kernel for arguments like `example`, without the type lookup that each call pays."""
    return cast(Callable[..., Any], function.compile(tuple(map(numba.typeof, example))))
