"""Compiled programs for host data, which are kept in memory and on disk."""

import atexit
import contextlib
import functools
import pickle
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable
from jax.tree_util import PyTreeDef

from proxjax.utils import disk_cache, program_key
from proxjax.utils.packing import PackedLayout

# A program holds some hundred memory mappings, and Linux allows a process 65,530.
MAX_LOADED_PROGRAM_COUNT = 128
# JAX's thread-local options that change a trace. A new thread does not inherit them.
_TRACE_OPTIONS: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_matmul_precision,
    jax.default_prng_impl,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
)
_PYTHON_SCALAR_TYPES = frozenset({bool, int, float, complex})


class _Signature(NamedTuple):
    """What distinguishes the programs of one process.

    Attributes:
        leaf_types: The shape and dtype of each array, and the type of each Python scalar, which JAX types weakly.
        option_values: The values of `_TRACE_OPTIONS`.
    """

    function: Callable[..., Any]
    input_tree: PyTreeDef
    leaf_types: tuple[Any, ...]
    option_values: tuple[Any, ...]


class _Executable(NamedTuple):
    """A compiled function from packed input leaves to packed output leaves."""

    compiled: jax.stages.Compiled
    input_layout: PackedLayout
    output_layout: PackedLayout
    output_tree: PyTreeDef


class _JaxCacheMonitor(threading.local):
    """Whether the last executable of this thread may have come from JAX's own persistent cache.

    JAX serializes such an executable without its machine code, and the result fails when it is called.
    """

    def __init__(self) -> None:
        options = jax.config.values
        self.may_have_hit = options["jax_enable_compilation_cache"] and options["jax_compilation_cache_dir"] is not None

    def record_event(self, event: str, **metadata: Any) -> None:
        """Follow the events of `jax.monitoring`. A request precedes each hit."""
        if event == "/jax/compilation_cache/compile_requests_use_cache":
            self.may_have_hit = False
        elif event == "/jax/compilation_cache/cache_hits":
            self.may_have_hit = True


_jax_cache_monitor = _JaxCacheMonitor()
jax.monitoring.register_event_listener(_jax_cache_monitor.record_event)


def _compile_executable(signature: _Signature, leaf_specs: Sequence[Any]) -> _Executable:
    input_layout = PackedLayout.from_leaves(leaf_specs)
    output_structures = []

    def run_packed(*buffers: Any) -> list[Any]:
        args = signature.input_tree.unflatten(input_layout.unpack_tracers(buffers))
        outputs, output_tree = jax.tree.flatten(signature.function(*args))
        outputs = [jnp.asarray(output) for output in outputs]
        output_layout = PackedLayout.from_leaves(outputs)
        output_structures.append((output_layout, output_tree))
        return output_layout.pack_leaves(outputs, jnp)

    run_packed.__name__ = signature.function.__name__  # For JAX's logs and profiles.
    buffer_specs = jax.eval_shape(lambda leaves: input_layout.pack_leaves(leaves, jnp), leaf_specs)
    compiled = jax.jit(run_packed).lower(*buffer_specs).compile()
    return _Executable(compiled, input_layout, *output_structures[0])


def _serialize_executable(executable: _Executable) -> bytes:
    compiled, *structures = executable
    return pickle.dumps((serialize_executable.serialize(compiled), structures))


def _deserialize_executable(entry: bytes, device: jax.Device) -> _Executable:
    if b"lapack_" in entry:
        # JAX binds LAPACK when it lowers a call to it. Without that, the loaded program would call a null pointer.
        jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), np.float32))
    (payload, input_tree, output_tree), structures = pickle.loads(entry)
    compiled = serialize_executable.deserialize_and_load(payload, input_tree, output_tree, device.client, [device])
    return _Executable(compiled, *structures)


def _create_leaf_spec(leaf_type: Any) -> Any:
    if leaf_type in _PYTHON_SCALAR_TYPES:
        return leaf_type()
    shape, dtype = leaf_type
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))


def _load_or_compile(signature: _Signature, device: jax.Device) -> _Executable:
    leaf_specs = [_create_leaf_spec(leaf_type) for leaf_type in signature.leaf_types]
    key = program_key.compute_program_key((signature.function, signature.input_tree, leaf_specs))
    if key is None or (directory := disk_cache.prepare_directory()) is None:
        return _compile_executable(signature, leaf_specs)
    # The disk cache is an optimization, so any failure in it costs only a compilation.
    with contextlib.suppress(Exception):
        if entry := disk_cache.read_entry(directory, key):
            return _deserialize_executable(entry, device)
    executable = _compile_executable(signature, leaf_specs)
    # A module that was imported after the source changed has code that `key` does not describe.
    is_source_unchanged = program_key.compute_source_digest() == program_key.IMPORTED_SOURCE_DIGEST
    if is_source_unchanged and not _jax_cache_monitor.may_have_hit:
        with contextlib.suppress(Exception):
            disk_cache.write_entry(directory, key, _serialize_executable(executable))
    return executable


class _ExecutableRegistry:
    """The executables of this process, finished or in progress.

    Each is built in a thread of its own, because XLA's compiler cannot be interrupted and a waiting thread can.
    """

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[_Executable]] = {}
        self._threads: set[threading.Thread] = set()
        self._lock = threading.Lock()

    def request_executable(self, signature: _Signature) -> Future[_Executable]:
        """Return the future executable of `signature`, and start building it unless a thread already has."""
        if future := self._futures.get(signature):
            return future
        with self._lock:
            if future := self._futures.get(signature):
                return future
            if len(self._futures) >= MAX_LOADED_PROGRAM_COUNT:
                del self._futures[next(iter(self._futures))]
            future = Future()
            thread = threading.Thread(target=self._build_executable, args=(signature, future), daemon=True)
            self._threads = {thread, *filter(threading.Thread.is_alive, self._threads)}
            thread.start()
            self._futures[signature] = future
            return future

    def _build_executable(self, signature: _Signature, future: Future[_Executable]) -> None:
        try:
            device = jax.local_devices(backend="cpu")[0]
            with jax.default_device(device), jax.disable_jit(False), contextlib.ExitStack() as contexts:
                for option, value in zip(_TRACE_OPTIONS, signature.option_values, strict=True):
                    contexts.enter_context(option(value))
                future.set_result(_load_or_compile(signature, device))
        except BaseException as error:
            with self._lock:
                self._futures.pop(signature, None)
            future.set_exception(error)

    def clear(self) -> None:
        """Release every executable."""
        with self._lock:
            self._futures.clear()

    def wait_for_threads(self) -> None:
        """Wait for interrupted compilations, which would crash the process once LLVM's globals are destroyed."""
        for thread in self._threads:
            thread.join()


_registry = _ExecutableRegistry()
atexit.register(_registry.wait_for_threads)


def release_programs() -> None:
    """Release the programs that are loaded in this process. Those on disk remain."""
    _registry.clear()


class CachedProgram[**P, R]:
    """A function of pytrees that is compiled for the CPU, once for each structure, shape and dtype of its arguments.

    A program is stored on disk if its function and every class and function in its arguments are proxjax's own.
    Loading it from there neither traces nor lowers.

    Args:
        function: A pure function of positional arguments.

    Examples:
        >>> import proxjax as px
        >>> apply_prox = CachedProgram(px.NormL1.prox)
        >>> apply_prox(px.NormL1(1.0), np.array([3.0, 1.5], np.float32), 1.0)
        array([2. , 0.5], dtype=float32)
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the program on concrete arguments, and return its result with read-only NumPy leaves."""
        leaves, future = self._request_executable(*args, **kwargs)
        compiled, input_layout, output_layout, output_tree = future.result()
        # Ctrl-C interrupts the wait in `block_until_ready`, but not the one in `np.asarray`.
        buffers = [np.asarray(buffer.block_until_ready()) for buffer in compiled(*input_layout.pack_leaves(leaves))]
        return output_tree.unflatten(output_layout.unpack_leaves(buffers))

    def _request_executable(self, *args: Any) -> tuple[list[Any], Future[_Executable]]:
        leaves, input_tree = jax.tree.flatten(args)
        leaf_types = [type(leaf) if type(leaf) in _PYTHON_SCALAR_TYPES else (leaf.shape, leaf.dtype) for leaf in leaves]
        option_values = [option.value for option in _TRACE_OPTIONS]
        signature = _Signature(self._function, input_tree, tuple(leaf_types), tuple(option_values))
        return leaves, _registry.request_executable(signature)
