"""The location, permissions, size and integrity of the disk cache."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from proxjax.utils import disk_cache
from proxjax.utils.disk_cache import prepare_directory, read_entry, write_entry

requires_posix = pytest.mark.skipif(os.name != "posix", reason="The permissions are POSIX modes.")
VALUE = np.random.default_rng(0).bytes(2000)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PROXJAX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def list_entries(directory):
    """Return the files that hold `VALUE`, without cachelib's count."""
    return [path for path in directory.iterdir() if path.stat().st_size > len(VALUE)]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is a Linux convention.")
def test_default_directory_is_in_user_cache_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("PROXJAX_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert prepare_directory().parent == tmp_path / "proxjax"


def test_variable_moves_directory(root):
    assert prepare_directory().parent == root


def test_empty_variable_disables_directory(monkeypatch):
    monkeypatch.setenv("PROXJAX_CACHE_DIR", "")
    assert prepare_directory() is None


@requires_posix
def test_directory_and_entries_are_private(root):
    write_entry(prepare_directory(), "key", VALUE)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [root, *root.rglob("*")]} == {0o700, 0o600}


@requires_posix
@pytest.mark.parametrize("mode", [0o770, 0o707])
@pytest.mark.parametrize("is_root", [True, False])
def test_directory_writable_by_others_is_not_used(root, mode, is_root):
    directory = prepare_directory()
    (root if is_root else directory).chmod(mode)
    assert prepare_directory() is None


@requires_posix
def test_directory_of_another_user_is_not_used(root, monkeypatch):
    owner = prepare_directory().stat().st_uid
    monkeypatch.setattr(os, "geteuid", lambda: owner + 1)
    assert prepare_directory() is None


def test_read_only_directory_is_read_and_not_written(root, monkeypatch, caplog):
    directory = prepare_directory()
    write_entry(directory, "old", VALUE)
    modification_time = directory.stat().st_mtime_ns
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # A mode would not restrict the superuser.
    write_entry(directory, "new", VALUE)
    assert (read_entry(directory, "old"), read_entry(directory, "new")) == (VALUE, None)
    assert directory.stat().st_mtime_ns == modification_time
    assert not caplog.records


def test_corrupt_entry_never_gives_another_value(root):
    directory = prepare_directory()
    write_entry(directory, "key", VALUE)
    (path,) = list_entries(directory)
    content = path.read_bytes()
    for index in [*range(30), *range(30, len(content), 37)]:
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        assert read_entry(directory, "key") in (None, VALUE)
        path.write_bytes(content[:index])
        assert read_entry(directory, "key") is None


def test_size_is_bounded_and_other_files_are_kept(root, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_ENTRY_COUNT", 4)
    monkeypatch.setattr(disk_cache, "MAX_ENTRY_BYTES", len(VALUE))
    directory = prepare_directory()
    (root / "notes.txt").write_text("notes")
    for index in range(10):
        write_entry(directory, str(index), VALUE)
    write_entry(directory, "oversized", VALUE + b"0")
    assert len(list_entries(directory)) == 4
    assert (read_entry(directory, "9"), read_entry(directory, "oversized")) == (VALUE, None)
    assert (root / "notes.txt").read_text() == "notes"


def test_concurrent_writes_are_atomic(root):
    directory = prepare_directory()
    values = [np.random.default_rng(seed).bytes(200_000) for seed in range(4)]

    def write_and_read(value):
        write_entry(directory, "key", value)
        return read_entry(directory, "key")

    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(write_and_read, values * 10)) <= set(values)
