"""Processor instructions that numba does not reach by itself."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from covisit_spark.kernels.core.jit import Array, helper

LANES = 16  # in 64 bits, two cache lines


def _above_64(typing: Any, array: Any, start: Any, floor: Any) -> Any:
    """Bit i of the result says whether the integer array[start + i] exceeds floor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), 64)
        first = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        cells = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        limit = context.cast(builder, arguments[2], types.int64, array.dtype)
        limits = builder.insert_element(vector(None), limit, ir.IntType(32)(0))
        limits = builder.shuffle_vector(limits, limits, ir.VectorType(ir.IntType(32), 64)(None))
        compare = builder.icmp_signed if array.dtype.signed else builder.icmp_unsigned
        return builder.bitcast(compare(">", cells, limits), ir.IntType(64))

    return types.int64(array, types.int64, types.int64), generate


def _lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


def _bit_count(typing: Any, mask: Any) -> Any:
    """How many bits are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to load array[index] into the cache. An index past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        address = builder.bitcast(cell, ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


def _add_lanes(typing: Any, sums: Any, start: Any, terms: Any, first: Any) -> Any:
    """Add LANES cells of `terms`, from `first`, to those of `sums`, from `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(sums.dtype), LANES)
        cells = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [index])
            for kind, array, index in ((sums, *arguments[:2]), (terms, *arguments[2:]))
        )
        written, read = (builder.bitcast(cell, vector.as_pointer()) for cell in cells)
        add = builder.fadd if isinstance(sums.dtype, types.Float) else builder.add
        builder.store(add(builder.load(written, align=1), builder.load(read, align=1)), written, align=1)
        return context.get_dummy_value()

    return types.none(sums, types.int64, terms, types.int64), generate


add_lanes = cast(Callable[[Array, int, Array, int], None], intrinsic(_add_lanes))
prefetch = cast(Callable[[Array, int], None], intrinsic(_prefetch))
bit_count = cast(Callable[[int], int], intrinsic(_bit_count))
above_64 = cast(Callable[[Array, int, int], int], intrinsic(_above_64))
lowest_bit = cast(Callable[[int], int], intrinsic(_lowest_bit))


@helper
def prefetch_run(cells: Array, first: int, stop: int) -> None:
    """Start to load each cache line of cells[first:stop]. The processor would not foresee so short a run."""
    while first < stop:  # a range with this step would begin with a division
        prefetch(cells, first)
        first += 64 // cells.itemsize
