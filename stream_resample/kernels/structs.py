"""Mutable state that Python and compiled code share through one pointer.

Numba's own classes count references on every attribute read, and a tuple of arrays is unpacked
on every call. Either costs more than judging an event.
"""

import ctypes
import functools
import inspect
import typing
import zlib
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils, imputils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, typeof_impl, unbox
from numpy.typing import DTypeLike, NDArray

from stream_resample.kernels.compiled import ARRAY_MEMBERS

Array = NDArray[Any]
Floats = Annotated[Array, np.float64, 1]
Singles = Annotated[Array, np.float32, 1]
Ints = Annotated[Array, np.int64, 1]
Codes = Annotated[Array, np.int32, 1]
Rows = Annotated[Array, np.float64, 2]

_SCALARS = {
    int: (ctypes.c_int64, types.int64),
    float: (ctypes.c_double, types.float64),
    bool: (ctypes.c_bool, types.boolean),
}
_CACHE_LINE = 64


class StructType(types.Type):  # type: ignore[misc]
    """Numba's view of a struct: each member's byte offset and type."""

    def __init__(self, name: str, members: dict[str, tuple[int, Any]]) -> None:
        super().__init__(name)
        self.members = members


class Struct(ctypes.Structure):
    """Base of shared state. Members start at zero."""

    numba_type: ClassVar[StructType]

    def __int__(self) -> int:
        return ctypes.addressof(self)


class _Reference:
    """An array or struct member: keeps the object alive and writes where it is."""

    def __init__(self, name: str, dtype: DTypeLike | None) -> None:
        self.name, self._words = name, f"_{name}"
        self.dtype = None if dtype is None else np.dtype(dtype)

    def __set__(self, owner: Struct, value: Any) -> None:
        if self.dtype is None:
            words = (int(value),)
        elif value.dtype == self.dtype and value.flags.c_contiguous:
            words = (value.ctypes.data, *value.shape)
        else:
            raise TypeError(f"{self.name} must be a contiguous array of {self.dtype}")
        getattr(owner, self._words)[:] = words
        # With no __get__ here, reads find the object in the instance at full speed. No call comes
        # between the two writes, so neither can Ctrl-C.
        owner.__dict__[self.name] = value


AnyStruct = TypeVar("AnyStruct", bound=Struct)


def struct(cls: type[AnyStruct]) -> type[AnyStruct]:
    """Lay a `Struct` out from its annotations: int, float, bool, arrays and other structs."""
    hints = inspect.get_annotations(cls)
    layout: list[tuple[str, Any]] = []
    kinds = []
    for name, hint in hints.items():
        if hint in _SCALARS:
            layout.append((name, _SCALARS[hint][0]))
            kinds.append(_SCALARS[hint][1])
            continue
        _, dtype, ndim = typing.get_args(hint) or (None, None, 0)
        layout.append((f"_{name}", ctypes.c_int64 * (1 + ndim)))
        kinds.append(types.Array(from_dtype(dtype), ndim, "C") if ndim else hint.numba_type)
        setattr(cls, name, _Reference(name, dtype))
    cls._fields_ = layout
    offsets = [getattr(cls, name).offset for name, _ in layout]
    members = dict(zip(hints, zip(offsets, kinds, strict=True), strict=True))
    # Numba tells types apart by name, and a struct that is defined again may have other members.
    members_digest = zlib.crc32(str(members).encode())
    cls.numba_type = StructType(f"{cls.__module__}.{cls.__name__}.{members_digest:x}", members)
    return cls


def aligned_singles(size: int) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[start : start + size]


def enlarged(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """`array` in the corner of one of at least `shape`. New columns hold `fill`, new rows zero."""
    shape = tuple(map(max, shape, array.shape))
    if shape == array.shape:
        return array
    larger = np.zeros(shape, array.dtype)
    if fill:
        larger[: len(array)] = fill
    larger[tuple(map(slice, array.shape))] = array
    return larger


register_model(StructType)(models.OpaqueModel)


@typeof_impl.register(Struct)  # type: ignore[untyped-decorator]
def _typeof(value: Struct, context: Any) -> StructType:
    return value.numba_type


@unbox(StructType)  # type: ignore[untyped-decorator]
def _unbox(kind: StructType, struct_or_address: Any, c: Any) -> Any:
    address = c.pyapi.number_long(struct_or_address)
    pointer = cgutils.alloca_once(c.builder, cgutils.voidptr_t, zfill=True)
    failed = cgutils.is_null(c.builder, address)  # `__int__` is Python, so Ctrl-C can end it
    with c.builder.if_then(c.builder.not_(failed), likely=True):
        c.builder.store(c.pyapi.long_as_voidptr(address), pointer)
        c.pyapi.decref(address)
    return NativeValue(c.builder.load(pointer), is_error=failed)


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.members[name][1] if name in kind.members else None


def _pointer(context: Any, builder: Any, base: Any, offset: int, kind: Any) -> Any:
    byte = builder.gep(base, [cgutils.intp_t(offset)])
    return builder.bitcast(byte, context.get_data_type(kind).as_pointer())


@imputils.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    def load(offset: int, kind: Any) -> Any:
        """Only Python can point a member at another array or struct, and not during a call."""
        value = builder.load(_pointer(context, builder, base, offset, kind))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    offset, kind = owner.members[name]
    if isinstance(kind, StructType):
        return load(offset, kind)
    if not isinstance(kind, types.Array):
        return context.unpack_value(builder, kind, _pointer(context, builder, base, offset, kind))
    shape = [load(offset + 8 * (1 + axis), types.intp) for axis in range(kind.ndim)]
    itemsize = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    # Built in registers: Numba's own way goes through memory, and is slow to compile.
    array = context.get_value_type(kind)(None)
    data = load(offset, types.CPointer(kind.dtype))
    members = {
        "nitems": functools.reduce(builder.mul, shape),
        "itemsize": itemsize,
        "data": data,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    for member, value in members.items():
        array = builder.insert_value(array, value, ARRAY_MEMBERS.index(member))
    return array


@imputils.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (owner, given), (base, value) = signature.args, arguments
    offset, kind = owner.members[name]
    value = context.cast(builder, value, given, kind)
    context.pack_value(builder, kind, value, _pointer(context, builder, base, offset, kind))
