"""Chunked host-to-device transfer. The tests force it on the default device, with chunks of 1,000 bytes."""

import jax
import numpy as np
import pytest

import proxjax as px
from proxjax.utils import transfer
from proxjax.utils.validation import validate_array
from tests.oracles import make_regression_data

y, X = make_regression_data(n=23, p=40)


@pytest.fixture(autouse=True)
def force_chunked_transfer(monkeypatch):
    monkeypatch.setattr(transfer, "has_accelerator", lambda: True)
    monkeypatch.setattr(transfer, "_CHUNKED_TRANSFER_MIN_BYTES", 0)
    monkeypatch.setattr(transfer, "_MIN_ACCELERATOR_ENTRIES", 0)
    monkeypatch.setattr(transfer, "_CHUNK_BYTES", 1000)


@pytest.mark.parametrize("value", [X, X.astype(np.float32), X.T, X[::2, ::-3], X > 0, (9 * X).astype(np.int8)])
def test_chunked_transfer_matches_converted_array(value):
    expected = value.astype(np.float64)
    device_array = validate_array("X", value, dtype=np.float64, on_device=True)
    assert isinstance(device_array, jax.Array)
    np.testing.assert_array_equal(device_array, expected, strict=True)


def test_chunked_transfer_copies_aligned_input():
    host_array, _ = transfer.copy_aligned(X, X.dtype)
    device_array = validate_array("X", host_array, on_device=True)
    host_array[:] = 0
    np.testing.assert_array_equal(device_array, X)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_chunked_transfer_raises_on_non_finite_value_in_last_chunk(value):
    invalid_X = X.copy()
    invalid_X[-1, -1] = value
    with pytest.raises(ValueError, match=r"X has 1 NaN or infinite value.* as float32"):
        validate_array("X", invalid_X, dtype=np.float32, on_device=True)


def test_chunked_transfer_accepts_finite_values_whose_sum_overflows():
    huge = np.full((23, 40), 1e308)
    np.testing.assert_array_equal(validate_array("X", huge, on_device=True), huge)


def test_loss_accepts_host_data_under_jit():
    value = jax.jit(lambda x: px.LeastSquaresLoss(y, X).value(x))(np.ones(40))
    assert value == pytest.approx(np.sum((y - X.sum(axis=1)) ** 2) / 2)
