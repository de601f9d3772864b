"""Checks a compiled function against ONNX Runtime, and times the two in this process, each on one thread."""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

ROUNDS = 21
SHORTEST_ROUND = 0.01
LARGEST_ERROR = 1e-4

COLUMNS = ("Ours, ms", "ONNX Runtime, ms", "Ratio")

LIBC = ctypes.CDLL(None)
LIBC.free.argtypes = [ctypes.c_void_p]


def descriptor(rank: int) -> type[ctypes.Structure]:
    """MLIR's description of a tensor in memory."""
    pointers = [("allocation", ctypes.c_void_p), ("data", ctypes.c_void_p)]
    layout = [("offset", ctypes.c_int64), ("sizes", ctypes.c_int64 * rank), ("strides", ctypes.c_int64 * rank)]
    return type("Descriptor", (ctypes.Structure,), {"_fields_": [*pointers, *layout]})


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, so that no time depends on where NumPy put it."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = np.frombuffer(room, array.dtype, array.size, -room.ctypes.data % 64).reshape(array.shape)
    np.copyto(copy, array)
    return copy


class Ours:
    """A function of a shared library. Its results are f32 tensors, which last until the next call."""

    def __init__(self, library: Path, entry: str, inputs: list[np.ndarray], result_shapes: list[tuple[int, ...]]) -> None:
        self.function = ctypes.CDLL(str(library))[f"_mlir_ciface_{entry}"]
        self.shapes = result_shapes
        fields = [(f"result{i}", descriptor(len(shape))) for i, shape in enumerate(result_shapes)]
        packed = type("Results", (ctypes.Structure,), {"_fields_": fields})()
        self.returned = [getattr(packed, name) for name, _ in fields]
        self.arguments = [ctypes.byref(packed)]
        for it in inputs:
            strides = tuple(stride // it.itemsize for stride in it.strides)
            self.arguments.append(ctypes.byref(descriptor(it.ndim)(None, it.ctypes.data, 0, it.shape, strides)))

    def __call__(self) -> None:
        for result in self.returned:
            LIBC.free(result.allocation)
        self.function(*self.arguments)

    def results(self) -> list[np.ndarray]:
        starts = [ctypes.cast(it.data + 4 * it.offset, ctypes.POINTER(ctypes.c_float)) for it in self.returned]
        return [np.ctypeslib.as_array(start, shape) for start, shape in zip(starts, self.shapes, strict=True)]


class OnnxRuntime:
    """A model that is bound to its inputs and results beforehand, so that a call converts and copies nothing."""

    def __init__(self, model: Path, inputs: list[np.ndarray]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        named = {it.name: array for it, array in zip(self.session.get_inputs(), inputs, strict=True)}
        self.results = [aligned(it) for it in self.session.run(None, named)]
        self.binding = self.session.io_binding()
        for name, array in named.items():
            self.binding.bind_cpu_input(name, array)
        for it, array in zip(self.session.get_outputs(), self.results, strict=True):
            self.binding.bind_output(it.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def __call__(self) -> None:
        self.session.run_with_iobinding(self.binding)


def seconds_per_call(call: Callable[[], None], calls: int) -> float:
    call()  # The rival has just had the caches.
    start = time.thread_time()
    for _ in range(calls):
        call()
    return (time.thread_time() - start) / calls


@dataclass(frozen=True)
class Times:
    ours: float
    theirs: float

    def cells(self) -> list[str]:
        """For COLUMNS. The ratio is our speed over ONNX Runtime's."""
        return [f"{1e3 * self.ours:.3f}", f"{1e3 * self.theirs:.3f}", f"{self.theirs / self.ours:.2f}"]


def race(library: Path, entry: str, model: Path, inputs: list[np.ndarray]) -> Times:
    """The median CPU seconds of a call. Exits if the results differ."""
    inputs = [aligned(it) for it in inputs]
    theirs = OnnxRuntime(model, inputs)
    ours = Ours(library, entry, inputs, [it.shape for it in theirs.results])
    ours()
    theirs()
    for got, expected in zip(ours.results(), theirs.results, strict=True):
        error = np.abs(got - expected).max() / np.abs(expected).max()
        if not error <= LARGEST_ERROR:
            sys.exit(f"{library.stem}: a result differs from ONNX Runtime's by {error:.1e} of its largest value")
    calls = 1
    while seconds_per_call(theirs, calls) * calls < SHORTEST_ROUND:
        calls *= 2
    rounds = [(seconds_per_call(ours, calls), seconds_per_call(theirs, calls)) for _ in range(ROUNDS)]
    return Times(*map(statistics.median, zip(*rounds, strict=True)))


def chosen_names(known: Collection[str], description: str | None) -> list[str]:
    """Those on the command line, or else all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in known]:
        parser.error(f"{unknown[0]} is not one of {', '.join(known)}")
    return list(dict.fromkeys(names or known))
