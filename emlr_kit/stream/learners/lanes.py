"""Four floats in one vector register, for the Kalman filters' two loops over a covariance.

The compiler vectorises a loop for the case that it is long. These loops have a dozen steps, and
are much faster when written four numbers at a time. `add(x, times(2.0, y))` is x + 2 y for each.
"""

from typing import Any

from numba import types
from numba.core.cgutils import ir  # llvmlite's, which numba brings
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(row.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, row: Any, start: Any) -> Any:
    """row[start : start + 4]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(row, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, row: Any, start: Any, values: Any) -> Any:
    """row[start : start + 4] = values"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(row, types.intp, _LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def times(_: Any, factor: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _VECTOR(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[0], ir.IntType(32)(lane))
        return builder.fmul(factors, arguments[1], flags=["contract"])

    return _LANES(types.float64, _LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def add(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=["contract"])

    return _LANES(_LANES, _LANES), generate
