"""Vector registers for numba, whose own vectoriser cannot keep a tile of sums in them. LLVM ports these to any CPU.

Matrices hold float32, or int16 for bf16, or int32 for pairs of bf16, which load and store as they are.
Nothing here checks bounds. Numba's cache does not see edits to this file or products.py: edit their callers too.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 32 if "+avx512f" in _FEATURES else 8  # so that eight sums, and their operands, fit in registers
PAIRS = "+avx512bf16" in _FEATURES  # whether one instruction multiplies pairs of bf16, at twice the rate of fp32

_operation: Any = intrinsic  # whose first parameter, numba's typing context, callers do not pass
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(_INT, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_ZEROS = ir.Constant(_FLOATS, None)


class _Lanes(types.Type):
    """LANES floats."""


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: ir.Type) -> Any:
    """A pointer to `kind`, from the arguments (matrix, row, column, ...)."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, indices)
    return builder.bitcast(pointer, kind.as_pointer())


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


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
def multiply_add(_: Any, matrix: Any, row: Any, column: Any, values: Any, sums: Any) -> Any:
    """matrix[row, column] * values + sums. In an int32 matrix and its `values`, each word is a pair of bf16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = builder.load(_address(context, builder, signature, arguments, ir.FloatType()))
        first = builder.insert_element(_ZEROS, factor, _INT(0))
        factors, (values, sums) = _pick(builder, first, first, [0] * LANES), arguments[3:]
        if matrix.dtype == types.float32:
            return _call(builder, f"llvm.fmuladd.v{LANES}f32", factors, values, sums)
        halves = []
        for lanes in range(16), range(16, 32):  # LLVM does not split this instruction between registers itself
            total, *pairs = (_pick(builder, whole, whole, lanes) for whole in (sums, values, factors))
            words = [builder.bitcast(pair, ir.VectorType(_INT, 16)) for pair in pairs]
            halves.append(_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total, *words))
        return _pick(builder, halves[0], halves[1], range(32))

    return _lanes(matrix, row, column, values, sums), generate
