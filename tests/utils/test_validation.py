import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from proxjax.utils.validation import validate_array, validate_parameter


@pytest.mark.parametrize(
    ("input_dtype", "expected"),
    [(bool, "f8"), ("i1", "f8"), ("u8", "f8"), ("f2", "f4"), (jnp.bfloat16, "f4"), ("f4", "f4"), ("f8", "f8")],
)
def test_validate_array_returns_copy_in_working_dtype(input_dtype, expected):
    data = np.eye(3).astype(input_dtype)
    validated = validate_array("a", data)
    assert_array_equal(validated, np.eye(3, dtype=expected), strict=True)
    assert not np.shares_memory(validated, data)


@pytest.mark.filterwarnings("ignore:overflow")
def test_validate_array_raises_on_float32_overflow():
    with jax.enable_x64(False):
        assert validate_array("a", np.ones(2)).dtype == np.float32
        with pytest.raises(ValueError, match=r"a has 1 NaN or infinite .* float32"):
            validate_array("a", [1.0, 1e100])


@pytest.mark.parametrize("value", [None, "1.5", ["a"], {"a": 1}, np.array(["2020-01-01"], "datetime64[D]")])
def test_validate_array_raises_on_non_numeric_input(value):
    with pytest.raises(ValueError, match=r"^data must"):
        validate_array("data", value)


def test_validate_parameter_keeps_float64_without_x64():
    with jax.enable_x64(False):
        assert float(validate_parameter("lam", 0.1)) == 0.1


def test_validate_parameter_raises_or_returns_nan_when_traced():
    for value in (-1, jnp.array(-1.0)):
        with pytest.raises(ValueError, match="lam must be finite and non-negative, but -1 was given"):
            validate_parameter("lam", value)
    assert_array_equal(jax.jit(jax.vmap(lambda lam: validate_parameter("lam", lam)))(np.array([2, -1])), [2, np.nan])
