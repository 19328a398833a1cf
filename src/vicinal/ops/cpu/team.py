"""Hand a compiled kernel to OpenMP's threads without going through Python.

Taking the GIL on each thread costs about 90 microseconds, which is a whole kernel's time on a batch of small graphs.
"""

import hashlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from vicinal.jit import kernel

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_latest: dict[Any, tuple[int, int]] = {}  # each kernel's tag and address, for the types that it was last given


def run(parallel: int, n_threads: int, body: Any, bounds: np.ndarray, args: tuple[Any, ...]) -> None:
    """Call ``body(start, stop, *args)`` for each range. ``parallel`` is the address of ``GOMP_parallel``."""
    if not _launch(parallel, n_threads, *_latest.get(body, (0, 0)), bounds, args):
        kinds = numba.typeof(args)
        body.compile(signature := (types.int64, types.int64, *kinds))
        compiled = body.overloads[signature]
        _latest[body] = found = _tag(kinds), compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        if not _launch(parallel, n_threads, *found, bounds, args):
            raise TypeError(f"{body} cannot be launched with {kinds}")


def _tag(kinds: Any) -> int:
    """Code compiled for some types must never be called with others."""
    return int.from_bytes(hashlib.sha256(str(list(kinds)).encode()).digest()[:7])


@kernel
def _launch(parallel: int, n_threads: int, tag: int, address: int, bounds: Any, args: Any) -> bool:
    if tag != _tag_of(args):
        return False
    _in_parallel(parallel, n_threads, address, bounds.ctypes.data, len(bounds) - 1, args)
    return True


@intrinsic
def _tag_of(_: Any, args: Any) -> Any:
    return types.int64(args), lambda *rest: _I64(_tag(args))


@intrinsic
def _in_parallel(_: Any, parallel: Any, n_threads: Any, address: Any, bounds: Any, n_ranges: Any, args: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [_I64(0), *values[2:]]))
        worker = _worker(context, builder.module, job.type, args)
        entry = ir.FunctionType(ir.VoidType(), [worker.type, job.type, _I32, _I32])
        builder.call(
            builder.inttoptr(values[0], entry.as_pointer()), [worker, job, builder.trunc(values[1], _I32), _I32(0)]
        )

    return types.void(types.int64, types.int64, types.int64, types.uintp, types.int64, args), emit


def _worker(context: Any, module: Any, job_type: Any, kinds: Any) -> Any:
    """What each thread runs: it takes the next range, until there is none."""
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [job_type]), module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    take, work, done = (worker.append_basic_block() for _ in range(3))
    _, address, bounds, n_ranges, args = cgutils.unpack_tuple(builder, builder.load(worker.args[0]))
    builder.branch(take)

    builder.position_at_end(take)
    at = builder.atomic_rmw("add", builder.gep(worker.args[0], [_I32(0), _I32(0)]), _I64(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", at, n_ranges), work, done)

    builder.position_at_end(work)
    start = builder.gep(builder.inttoptr(bounds, _I64.as_pointer()), [at])
    values = [
        builder.load(start),
        builder.load(builder.gep(start, [_I64(1)])),
        *cgutils.unpack_tuple(builder, args, len(kinds)),
    ]
    signature = types.int64, types.int64, *kinds
    body = builder.inttoptr(address, context.call_conv.get_function_type(types.none, signature).as_pointer())
    body.args = [ir.Constant(kind, None) for kind in body.type.pointee.args]  # Numba reads a function's parameters
    context.call_conv.call_function(builder, body, types.none, signature, values)
    builder.branch(take)

    builder.position_at_end(done)
    builder.ret_void()
    return worker
