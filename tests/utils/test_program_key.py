"""What the key of a stored program covers, and which programs have none."""

import collections
import functools

import jax
import jaxlib
import numpy as np
import pytest

import proxjax as px
from proxjax.linalg.iterates import VariableSpec
from proxjax.utils import program_key, transfer


def compute_key(value):
    return program_key.compute_program_key(value)


class UserPenalty(px.NormL1):
    pass


class UserFloat(float):
    pass


@functools.wraps(px.lambda_max)
def wrap_lambda_max(*args):
    return 0.0


def test_distinct_static_values_have_distinct_keys():
    values = [
        *(None, "None", 1, 1.0, True, "1", b"1", 0.0, -0.0, 0.1, float(np.nextafter(0.1, 1)), (1,), [1], ((1,),)),
        *(np.float32(1), np.int32(1), np.dtype("float32"), np.dtype("int32"), px.NormL1, px.NormL1.prox, px.lambda_max),
        *(
            px.Status.CONVERGED,
            px.Status.CONVERGED.value + 100,
            tuple(range(2000)),
            (*range(1000), 0, *range(1001, 2000)),
        ),
        *(VariableSpec((2,), np.dtype(dtype)) for dtype in ("float32", "float64")),
        *(jax.ShapeDtypeStruct(shape, np.float32) for shape in [(2, 3), (3, 2)]),
        *(jax.tree.structure(px.NormL1(1.0, positive=positive)) for positive in (True, False)),
        *(jax.tree.structure(tree) for tree in [{"a": 0}, {"b": 0}, (0,), [0], (0, None), (None, 0)]),
    ]
    keys = set(map(compute_key, values))
    assert None not in keys
    assert len(keys) == len(values)


@pytest.mark.parametrize(
    "value",
    [
        compute_key,
        wrap_lambda_max,
        np.sum,
        object(),
        UserFloat(1),
        np.arange(3),
        px.NormL1(1.0).prox,
        functools.partial(px.lambda_max),
        jax.tree.structure(UserPenalty(1.0)),
        jax.tree.structure([{"loss": px.SmoothLoss(lambda x: x.sum())}]),
        jax.tree.structure(collections.namedtuple("Pair", "first second")(0, 0)),
    ],
)
def test_foreign_value_has_no_key(value):
    assert compute_key((px.NormL1.prox, value)) is None


@pytest.mark.parametrize(
    ("module", "name", "replacement"),
    [
        (jax, "__version__", "0.0"),
        (jaxlib, "__version__", "0.0"),
        (program_key, "IMPORTED_SOURCE_DIGEST", "0"),
        (program_key, "_describe_processor", lambda: "another model"),
    ],
)
def test_key_covers_versions_source_and_processor(monkeypatch, module, name, replacement):
    original_key = compute_key(1)
    monkeypatch.setattr(module, name, replacement)
    assert compute_key(1) not in (original_key, None)


def test_jitted_function_has_key_only_if_proxjax_jitted_it():
    assert compute_key(transfer._write_chunk) is not None
    assert compute_key(jax.jit(px.solve)) is None
    assert compute_key(jax.jit(functools.partial(px.solve))) is None


def test_key_covers_jax_options_except_logging():
    original_key = compute_key(1)
    with jax.log_compiles():
        assert compute_key(1) == original_key
    with jax.default_matmul_precision("bfloat16"):
        assert compute_key(1) != original_key
    with jax.enable_x64(False):
        assert compute_key(1) != original_key


def test_source_digest_covers_content_and_path(tmp_path, monkeypatch):
    monkeypatch.setattr(program_key, "_PACKAGE_DIRECTORY", str(tmp_path))
    assert program_key.compute_source_digest() is None
    path = tmp_path / "solvers" / "fista.py"
    path.parent.mkdir()
    digests = set()
    for change in (lambda: path.write_text("1"), lambda: path.write_text("2"), lambda: path.rename(tmp_path / "a.py")):
        change()
        digests.add(program_key.compute_source_digest())
    assert len(digests) == 3
