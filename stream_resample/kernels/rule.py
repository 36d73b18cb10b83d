"""A method's own options and state, which its compiled steps are passed."""

from typing import Any, ClassVar

from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array, Struct, struct


class Rule(Struct):
    """Subclass it with `@struct`. The methods run in Python, between runs of the loop."""

    saved: ClassVar[tuple[str, ...]] = ()
    """The members that are state."""
    is_refitted: ClassVar[bool] = False
    """Whether it needs its revisions even while the fields stay as they are."""

    def notes(self, width: int) -> int:
        """How many numbers are kept with each stored event, given the width of a raw row."""
        return 0

    def resize(self, context: Context) -> None:
        """The windows have grown."""

    def is_current(self, context: Context) -> bool:
        """Whether the revision that is due can be skipped."""
        return False

    def revise(self, context: Context, fields: Array) -> Array | None:
        """At each revision, given the inferred fields. Any that it returns are used instead."""
        return None

    def revised(self, context: Context) -> None:
        """After each revision."""

    def fit(self, context: Context) -> None:
        """Offline, once every row is scored."""

    def capture(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved}

    def restore(self, tree: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, tree[name])


@struct
class NoOptions(Rule):
    unused: bool
