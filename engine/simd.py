"""Short vectors for numba kernels: portable LLVM vector code, which the compiler keeps in registers.

Arithmetic acts on each lane, wraps as the lanes' type does, and takes a scalar on either side. `load` and `store`
count elements from the start of a C-contiguous array of any shape, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _primitive(definition: Callable[..., Any]) -> Any:
    """`definition` gets the arguments' types, and returns the signature and the code generator."""
    return intrinsic(prefer_literal=True)(definition)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _llvm(builder: Any, name: str, returns: Any, *operands: Any) -> Any:
    vector = operands[-1].type
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(get_or_insert_function(builder.module, kind, full_name), operands)


def _address(context: Any, builder: Any, array_type: Any, args: Any, of: Any) -> Any:
    """Of the element that the first two arguments name."""
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), of.as_pointer())


@_primitive
def load(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, array, args, vector), align=1)

    return Vector(array.dtype, lanes.literal_value)(array, types.int64, lanes), generate


@_primitive
def load_repeated(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """The four bytes at `at`, over and over."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.load(_address(context, builder, array, args, ir.IntType(32)), align=1)
        words = _splat(builder, word, lanes.literal_value * array.dtype.bitwidth // 32)
        return builder.bitcast(words, context.get_value_type(signature.return_type))

    return Vector(array.dtype, lanes.literal_value)(array, types.int64, lanes), generate


@_primitive
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args, args[2].type), align=1)

    assert vector.dtype.bitwidth == array.dtype.bitwidth
    return types.none(array, types.int64, vector), generate


@_primitive
def full(_: Any, value: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[0], lanes.literal_value)

    return Vector(value, lanes.literal_value)(value, lanes), generate


@_primitive
def cast(_: Any, vector: Any, dtype: Any) -> Any:
    """Floats become integers by rounding, and must fit. Integers become narrower by wrapping."""
    old, new = vector.dtype, dtype.instance_type

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, target = args[0], context.get_value_type(signature.return_type)
        if isinstance(new, types.Float):
            return (builder.sitofp if old.signed else builder.uitofp)(value, target)
        if isinstance(old, types.Float):
            value = builder.fptosi(
                _llvm(builder, "rint", value.type, value), ir.VectorType(ir.IntType(32), vector.lanes)
            )
        if new.bitwidth <= old.bitwidth:
            return builder.trunc(value, target)
        return (builder.sext if old.signed else builder.zext)(value, target)

    return Vector(new, vector.lanes)(vector, dtype), generate


@_primitive
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits, read as another type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    lanes = vector.lanes * vector.dtype.bitwidth // dtype.instance_type.bitwidth
    return Vector(dtype.instance_type, lanes)(vector, dtype), generate


@_primitive
def shifted(_: Any, vector: Any, by: Any) -> Any:
    """Lane i takes lane i + `by`, or the last one on that side."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = [min(max(i + by.literal_value, 0), vector.lanes - 1) for i in range(vector.lanes)]
        return _shuffle(builder, args[0], args[0], lanes)

    return vector(vector, by), generate


def _has_avx2(context: Any) -> bool:
    return "+avx2" in context.codegen().magic_tuple()[2]


@_primitive
def picked(_: Any, vector: Any, lanes: Any) -> Any:
    """Of 16 bytes, byte i takes byte `lanes[i]`, which must be below 16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        if _has_avx2(context):
            kind = ir.FunctionType(result.type, [result.type] * 2)
            return builder.call(get_or_insert_function(builder.module, kind, "llvm.x86.ssse3.pshuf.b.128"), args)
        for lane in map(ir.IntType(32), range(16)):
            value = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(vector, lanes), generate


def _portable_pairs(builder: Any, first: Any, second: Any) -> Any:
    lanes, of_bytes = first.type.count // 2, first.type.element.width == 8
    wide = ir.VectorType(ir.IntType(2 * first.type.element.width), 2 * lanes)
    products = builder.mul((builder.zext if of_bytes else builder.sext)(first, wide), builder.sext(second, wide))
    return builder.add(*(_shuffle(builder, products, products, range(k, 2 * lanes, 2)) for k in (0, 1)))


def _avx2_pairs(builder: Any, first: Any, second: Any) -> Any:
    """The optimiser takes the portable form apart before it can become this one instruction."""
    bits, lanes = first.type.element.width, first.type.count
    if bits * lanes > 256:
        halves = (range(k, k + lanes // 2) for k in (0, lanes // 2))
        sums = (_avx2_pairs(builder, *(_shuffle(builder, v, v, half) for v in (first, second))) for half in halves)
        return _shuffle(builder, next(sums), next(sums), range(lanes // 2))
    kind = ir.FunctionType(ir.VectorType(ir.IntType(2 * bits), lanes // 2), [first.type] * 2)
    name = "llvm.x86.avx2.pmadd.ub.sw" if bits == 8 else "llvm.x86.avx2.pmadd.wd"
    return builder.call(get_or_insert_function(builder.module, kind, name), [first, second])


@_primitive
def pair_products(_: Any, first: Any, second: Any) -> Any:
    """The sums of neighbouring products, which must fit: int32 from int16 by int16, or int16 from uint8 by int8."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return (_avx2_pairs if _has_avx2(context) else _portable_pairs)(builder, *args)

    return Vector(types.int16 if first.dtype.bitwidth == 8 else types.int32, first.lanes // 2)(first, second), generate


def _reduction(of_floats: str, of_integers: str) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, emit = args[0], _EMIT[of_floats if isinstance(vector.dtype, types.Float) else of_integers]
            while (lanes := value.type.count // 2) > 0:
                value = emit(builder, *(_shuffle(builder, value, value, range(k, k + lanes)) for k in (0, lanes)))
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), generate

    return _primitive(reduce)


def maximum(first: Any, second: Any) -> Any:
    """Of each lane; in kernels only."""


def minimum(first: Any, second: Any) -> Any:
    """Of each lane; in kernels only."""


_EMIT: dict[str, Callable[[Any, Any, Any], Any]] = {
    **{name: getattr(ir.IRBuilder, name) for name in ("add", "sub", "mul", "and_", "ashr", "shl")},
    "fadd": lambda builder, a, b: builder.fadd(a, b, flags=("contract",)),
    "fsub": lambda builder, a, b: builder.fsub(a, b, flags=("contract",)),
    "fmul": lambda builder, a, b: builder.fmul(a, b, flags=("contract",)),
    "fmax": lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b),
    "fmin": lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
    "smax": lambda builder, a, b: _llvm(builder, "smax", a.type, a, b),
    "smin": lambda builder, a, b: _llvm(builder, "smin", a.type, a, b),
}
total, largest = _reduction("fadd", "add"), _reduction("fmax", "smax")


def _define(function: Any, of_floats: str, of_integers: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda first, second: next((kind for kind in (first, second) if isinstance(kind, Vector)), None)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = signature.return_type
        operands = [
            value if kind == vector else _splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            for value, kind in zip(args, signature.args, strict=True)
        ]
        return _EMIT[of_floats if isinstance(vector.dtype, types.Float) else of_integers](builder, *operands)


for _operation in (
    (operator.add, "fadd", "add"),
    (operator.iadd, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.and_, "", "and_"),
    (operator.lshift, "", "shl"),
    (operator.rshift, "", "ashr"),
    (maximum, "fmax", "smax"),
    (minimum, "fmin", "smin"),
):
    _define(*_operation)
