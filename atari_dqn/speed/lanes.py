"""Vector registers for numba, whose own vectoriser cannot keep a tile of sums in them. LLVM ports these to any CPU.

Matrices hold float32, or int16 for bf16, or int32 for pairs of bf16, which load and store as they are.
Nothing here checks bounds. Numba's cache misses edits to this file, products.py and sparse.py: edit their callers too.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# A tile of sums and its operands must fit in registers, of which AVX2 has 16. Even one sum on the stack is very slow.
ROWS, LANES = (8, 32) if "+avx512f" in _FEATURES else (4, 16)
PAIRS = "+avx512bf16" in _FEATURES  # whether one instruction multiplies pairs of bf16, at twice the rate of fp32

_operation: Any = intrinsic  # whose first parameter, numba's typing context, callers do not pass
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(_INT, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_ZEROS = ir.Constant(_FLOATS, None)
_MULTIPLY_ADD = f"llvm.fmuladd.v{LANES}f32"


class _Lanes(types.Type):
    """LANES floats."""


_lanes = _Lanes("lanes")
_tile = types.UniTuple(_lanes, ROWS)
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    """A pointer to `kind`, from the arguments (matrix, row, column, ...)."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, indices)
    return builder.bitcast(pointer, kind.as_pointer())


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> list[Any]:
    """A pointer for each row of a tile, from the arguments (matrix, rows, column, ...)."""
    single = types.void(signature.args[0], signature.args[1].dtype, signature.args[2])
    rows = cgutils.unpack_tuple(builder, arguments[1])[:ROWS]
    return [_address(context, builder, single, (arguments[0], row, arguments[2]), kind) for row in rows]


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, _INT(0))
    return _pick(builder, first, first, [0] * LANES)


def _round(builder: Any, floats: Any) -> Any:
    """The nearest bf16, in the low half of each word. Ties are too rare to need more than rounding away from zero."""
    return builder.lshr(builder.add(builder.bitcast(floats, _WORDS), _WORDS(0x8000)), _WORDS(16))


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@_operation
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _ZEROS


@_operation
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if matrix.dtype != types.int16:
            return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4)
        halves = builder.load(_address(context, builder, signature, arguments, _HALVES), align=2)
        return builder.bitcast(builder.shl(builder.zext(halves, _WORDS), _WORDS(16)), _FLOATS)

    return _lanes(matrix, row, column), generate


@_operation
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = builder.trunc(_round(builder, arguments[3]), _HALVES) if matrix.dtype == types.int16 else arguments[3]
        builder.store(stored, _address(context, builder, signature, arguments, stored.type), align=2)

    return types.void(matrix, row, column, values), generate


@_operation
def add(_: Any, left: Any, right: Any) -> Any:
    return _lanes(left, right), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@_operation
def pair(_: Any, first: Any, second: Any) -> Any:
    """Each lane of both, rounded to bf16, side by side in one word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low, high = (_round(builder, floats) for floats in arguments)
        return builder.bitcast(builder.or_(low, builder.shl(high, _WORDS(16))), _FLOATS)

    return _lanes(first, second), generate


@_operation
def where_positive(_: Any, gate: Any, values: Any) -> Any:
    """Zero where gate <= 0: ReLU and its derivative. NaN passes, so that a diverged run shows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", arguments[0], _ZEROS), arguments[1], _ZEROS)

    return _lanes(gate, values), generate


@_operation
def zero_tile(_: Any) -> Any:
    return _tile(), lambda context, builder, *_: context.make_tuple(builder, _tile, [_ZEROS] * ROWS)


@_operation
def load_tile(_: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """matrix[rows[:ROWS], column : column + LANES], of float32"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments, _FLOATS)
        return context.make_tuple(builder, _tile, [builder.load(address, align=4) for address in addresses])

    return _tile(matrix, rows, column), generate


@_operation
def multiply_add(_: Any, matrix: Any, rows: Any, column: Any, values: Any, tile: Any) -> Any:
    """matrix[rows[:ROWS], column, None] * values + tile. In an int32 matrix and its `values`, words are bf16 pairs."""

    def add_product(builder: Any, address: Any, values: Any, sums: Any) -> Any:
        factors = _spread(builder, builder.load(address))
        if matrix.dtype == types.float32:
            return _call(builder, _MULTIPLY_ADD, factors, values, sums)
        halves = []
        for lanes in range(16), range(16, 32):  # LLVM does not split this instruction between registers itself
            total, *pairs = (_pick(builder, whole, whole, lanes) for whole in (sums, values, factors))
            words = [builder.bitcast(pair, ir.VectorType(_INT, 16)) for pair in pairs]
            halves.append(_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total, *words))
        return _pick(builder, halves[0], halves[1], range(32))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments, ir.FloatType())
        by_row = zip(addresses, cgutils.unpack_tuple(builder, arguments[4]), strict=True)
        return context.make_tuple(builder, _tile, [add_product(builder, at, arguments[3], sums) for at, sums in by_row])

    return _tile(matrix, rows, column, values, tile), generate


@_operation
def nonzero_bits(_: Any, values: Any) -> Any:
    """Bit n is set unless lane n is zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        marks = builder.fcmp_unordered("!=", arguments[0], _ZEROS)
        return builder.zext(builder.bitcast(marks, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(values), generate


@_operation
def scale_add(_: Any, factor: Any, values: Any, sums: Any) -> Any:
    """factor * values + sums"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, _MULTIPLY_ADD, _spread(builder, arguments[0]), *arguments[1:])

    return _lanes(types.float32, values, sums), generate
