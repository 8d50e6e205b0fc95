"""Vector registers for numba, whose own vectoriser cannot keep a tile of sums in them. LLVM ports these to any CPU.

Nothing here checks bounds. Numba's cache does not see edits to this file: delete `__pycache__` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 32 if "+avx512f" in _FEATURES else 8  # so that eight sums, and their operands, fit in registers

_operation: Any = intrinsic  # whose first parameter, numba's typing context, callers do not pass
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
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


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, count), None))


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
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4)

    return _lanes(matrix, row, column), generate


@_operation
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, _FLOATS), align=4)

    return types.void(matrix, row, column, values), generate


@_operation
def add(_: Any, left: Any, right: Any) -> Any:
    return _lanes(left, right), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@_operation
def where_positive(_: Any, gate: Any, values: Any) -> Any:
    """Zero where gate <= 0: ReLU and its derivative. NaN passes, so that a diverged run shows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", arguments[0], _ZEROS), arguments[1], _ZEROS)

    return _lanes(gate, values), generate


@_operation
def multiply_add(_: Any, matrix: Any, row: Any, column: Any, values: Any, sums: Any) -> Any:
    """matrix[row, column] * values + sums"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = builder.load(_address(context, builder, signature, arguments, ir.FloatType()))
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _repeat(builder, factor, LANES), *arguments[3:])

    return _lanes(matrix, row, column, values, sums), generate
