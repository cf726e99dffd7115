"""The directory in which compiled programs outlive their process.

Loading an entry runs code, so the directory is used only if nobody but its owner can write to it.
"""

import contextlib
import datetime
import gzip
import os
import pickle
import stat
import zlib
from pathlib import Path
from typing import IO, Any

import cachelib
import platformdirs
from cachelib.serializers import FileSystemSerializer

DIRECTORY_VARIABLE = "PROXJAX_CACHE_DIR"
# Enough for every model at every capacity. Beyond it, the oldest entries are deleted.
MAX_ENTRY_COUNT = 500
# Several times the largest program of the package. With `MAX_ENTRY_COUNT`, it bounds the size of the directory.
MAX_ENTRY_BYTES = 2**23
# cachelib evicts in order of expiry, so entries need a finite lifetime.
_ENTRY_LIFETIME = datetime.timedelta(days=365)


class _ChecksumSerializer(FileSystemSerializer):
    """Pickles in gzip format, whose checksum is verified before anything is unpickled."""

    def dump(self, value: Any, f: IO[bytes], protocol: int = pickle.HIGHEST_PROTOCOL) -> None:
        f.write(gzip.compress(pickle.dumps(value, protocol), compresslevel=1))

    def load(self, f: IO[bytes]) -> Any:
        try:
            return pickle.loads(gzip.decompress(f.read()))
        except gzip.BadGzipFile, zlib.error, EOFError:
            return None


class _FileCache(cachelib.FileSystemCache):
    serializer = _ChecksumSerializer()


def _is_private(directory: Path) -> bool:
    if os.name != "posix":  # Windows has access control lists, which `mkdir` restricts to the owner.
        return True
    status = directory.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def prepare_directory() -> Path | None:
    """Create and return the directory of the entries. Return None if it is disabled, inaccessible or not private."""
    setting = os.environ.get(DIRECTORY_VARIABLE)
    if setting == "":
        return None
    with contextlib.suppress(OSError):
        root = Path(os.path.expanduser(setting or platformdirs.user_cache_dir("proxjax", appauthor=False)))
        # cachelib evicts any file in its directory, and `root` may hold the user's own files.
        directory = root / "compiled-programs"
        for path in (root, directory):
            path.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
            if not _is_private(path):
                return None
        return directory
    return None


def read_entry(directory: Path, key: str) -> bytes | None:
    """Return the value of `key`, or None if its entry is missing or corrupt."""
    # Without a threshold, cachelib does not write its count of the entries.
    return _FileCache(str(directory), threshold=0).get(key)


def write_entry(directory: Path, key: str, value: bytes) -> None:
    """Store `value` atomically, unless it exceeds `MAX_ENTRY_BYTES` or `directory` is read-only."""
    if len(value) <= MAX_ENTRY_BYTES and os.access(directory, os.W_OK):
        # cachelib evicts down to its threshold before it adds an entry.
        _FileCache(str(directory), threshold=MAX_ENTRY_COUNT - 1).set(key, value, timeout=_ENTRY_LIFETIME)
