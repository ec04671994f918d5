"""Eight floats as one value inside kernels, so that their inner loops are SIMD code for certain.

numba vectorises a loop over a short window of nodes badly, and one that calls `exp` not at all.
Blocks take +, −, * and /, with one another or with a float. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ogive_engine.compiled import bare

WIDTH = 8
Block = Any  # exists only in compiled code

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_WHOLES = ir.VectorType(ir.IntType(64), WIDTH)
_MANTISSA_BITS = 52
_TWO_TO_52 = 2.0**_MANTISSA_BITS
_BIAS = 1023
_NO_LANE = 2**30


class _BlockType(types.Type):  # type: ignore[misc]
    pass


_BLOCK = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(typer)  # type: ignore[no-any-return]


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (array_type, index_type), (array, index) = signature.args[:2], arguments[:2]
    pairs = [(index, index_type)]
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    view = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, array_type, view, indices)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


def _as_blocks(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    lanes = ir.VectorType(ir.IntType(32), WIDTH)
    blocks = []
    for value, kind in zip(arguments, signature.args, strict=True):
        if kind != _BLOCK:
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, lanes(None))
        blocks.append(value)
    return blocks


def _require_floats(array: Any) -> None:
    if array.layout != "C" or array.dtype != types.float64:
        raise TypeError("blocks are read from and written to C-ordered arrays of float64")


@_intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight entries from `array[index]` on."""
    _require_floats(array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=8)

    return _BLOCK(array, index), emit


@_intrinsic
def store(typing: Any, array: Any, index: Any, block: Any) -> Any:
    _require_floats(array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=8)

    return types.none(array, index, _BLOCK), emit


def _lanewise(instruction: Callable[..., Any], result: Any = _BLOCK) -> Callable[..., Any]:
    """An operation on one or two blocks, for which floats may stand."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return instruction(builder, *_as_blocks(context, builder, signature, arguments))

    if instruction.__code__.co_argcount == 2:
        return _intrinsic(lambda typing, x: (result(x), emit))
    return _intrinsic(lambda typing, x, y: (result(x, y), emit))


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def _folded(builder: Any, block: Any, combine: Callable[..., Any]) -> Any:
    lanes = ir.VectorType(ir.IntType(32), WIDTH)
    for half in 4, 2, 1:
        swapped = builder.shuffle_vector(block, block, lanes([i ^ half for i in range(WIDTH)]))
        block = combine(builder, block, swapped)
    return builder.extract_element(block, ir.IntType(32)(0))


def _lanes_reaching(builder: Any, x: Any, level: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">=", x, level), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _first_reaching(builder: Any, x: Any, level: Any) -> Any:
    bits = _lanes_reaching(builder, x, level)
    none = builder.icmp_unsigned("==", bits, bits.type(0))
    return builder.select(none, bits.type(_NO_LANE), builder.cttz(bits, ir.IntType(1)(0)))


def _last_reaching(builder: Any, x: Any, level: Any) -> Any:
    bits = _lanes_reaching(builder, x, level)
    none = builder.icmp_unsigned("==", bits, bits.type(0))
    lane = builder.sub(bits.type(63), builder.ctlz(bits, ir.IntType(1)(0)))
    return builder.select(none, bits.type(-_NO_LANE), lane)


def _floor(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.floor"), [x])


def _two_to_the(builder: Any, whole: Any) -> Any:
    # Adding 2⁵² leaves a whole number in the low bits, from where it moves to the exponent field.
    bits = builder.bitcast(builder.fadd(whole, _FLOATS([_TWO_TO_52 + _BIAS] * WIDTH)), _WHOLES)
    return builder.bitcast(builder.shl(bits, _WHOLES([_MANTISSA_BITS] * WIDTH)), _FLOATS)


def _binary_exponent(builder: Any, x: Any) -> Any:
    field = builder.lshr(builder.bitcast(x, _WHOLES), _WHOLES([_MANTISSA_BITS] * WIDTH))
    offset = builder.or_(field, builder.bitcast(_FLOATS([_TWO_TO_52] * WIDTH), _WHOLES))
    return builder.fsub(builder.bitcast(offset, _FLOATS), _FLOATS([_TWO_TO_52 + _BIAS] * WIDTH))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, name)(x, y, flags=("contract",))


filled = _lanewise(lambda builder, x: x)
maximum = _lanewise(_larger)
total = _lanewise(lambda builder, x: _folded(builder, x, _arithmetic("fadd")), types.float64)
largest = _lanewise(lambda builder, x: _folded(builder, x, _larger), types.float64)
# The lane of the first or last entry that is at least a level. Without one, the first is far above
# any index and the last far below, so that a minimum or maximum over blocks passes them over.
first_reaching = _lanewise(_first_reaching, types.int64)
last_reaching = _lanewise(_last_reaching, types.int64)
_rounded_down = _lanewise(_floor)
_power_of_two = _lanewise(_two_to_the)
_exponent = _lanewise(_binary_exponent)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    apply = _lanewise(_arithmetic(instruction))

    def on_blocks(x: Any, y: Any) -> Any:
        return apply(x, y)

    def choose(x: Any, y: Any) -> Any:
        return on_blocks if _BLOCK in (x, y) else None

    overload(operation, jit_options={"forceinline": True})(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@bare
def exp(x: Block) -> Block:
    """For x up to 700, with a relative error under 1e-13. Below −700 it gives exp(−700)."""
    x = maximum(x, -700.0)
    twos = _rounded_down(x * (1 / _LOG_2) + 0.5)
    rest, series = x - twos * _LOG_2, filled(0.0)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * _power_of_two(twos)


@bare
def log(x: Block) -> Block:
    """For positive, normal x, to rounding error."""
    twos = _exponent(x * math.sqrt(2))
    near_one = x / _power_of_two(twos)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square, series = ratio * ratio, filled(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return twos * _LOG_2 + series * ratio


@bare
def logistic(x: Block) -> tuple[Block, Block]:
    """1 − F and F, each without cancellation, for F = 1/(1 + exp(−x))."""
    odds = exp(0.0 - maximum(0.0 - x, -600.0))
    fall = 1.0 / (odds + 1.0)
    return fall, odds * fall


@bare
def add_to(array: Any, index: Any, block: Block) -> None:
    store(array, index, load(array, index) + block)
