"""Changing a table's Parquet files one by one, on a worker.

An overwrite in SQL deletes a partition before it moves the new one in, so a kill could lose it. It also never sees
what killed writes and dropped external partitions leave in the table's folder.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from covisit_spark.runtime.file_access import with_access_of

_DRAFT_SUFFIX = ".rewriting"
_COLUMNS_WITH_STATISTICS = ["user_id", "item_id", "item_no", "bot"]


@dataclass(frozen=True)
class Folder:
    """The folder of a table's files, on local disk, HDFS or S3."""

    #: Its URI, as the metastore gives it.
    location: str
    #: The query string that pyarrow needs besides, such as an S3 endpoint.
    options: str = ""

    @classmethod
    def at(cls, location: str, hadoop: Callable[[str], str]) -> "Folder":
        """The folder at `location`. `hadoop` looks up a key in Spark's Hadoop configuration.

        An S3A endpoint is passed on, since pyarrow would otherwise look for the bucket at Amazon.
        """
        if not (bucket := re.match("s3a://([^/]+)", location)):
            return cls(location)

        def s3a_setting(key: str) -> str:
            return hadoop(f"fs.s3a.bucket.{bucket[1]}.{key}") or hadoop(f"fs.s3a.{key}")

        endpoint = s3a_setting("endpoint")
        region = s3a_setting("endpoint.region")
        tls = s3a_setting("connection.ssl.enabled")
        if not endpoint or re.search(r"(^|//)s3[\w.-]*\.amazonaws\.com", endpoint):
            return cls(location)  # pyarrow finds the bucket's region
        scheme, _, host = endpoint.rstrip("/").rpartition("://")
        scheme = scheme or ("http" if tls.lower() == "false" else "https")
        return cls(location, "?" + urlencode({"endpoint_override": host, "scheme": scheme, "region": region}))

    def open(self) -> tuple[fs.FileSystem, str]:
        """The file system, and the folder's path within it."""
        scheme, authority, path = re.split(r":(//[^/]*)?", self.location, maxsplit=1)
        if scheme == "file":
            return fs.LocalFileSystem(), path
        storage, bucket = _storage(scheme, (authority or "").removeprefix("//"), self.options)
        return storage, bucket.rstrip("/") + path

    @property
    def needs(self) -> str:
        """What a worker must have to open it."""
        if self.location.startswith("s3"):
            return "AWS credentials of their own, by a role or by AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        if self.location.startswith("hdfs"):
            return "the Python package hdfs-native or Hadoop's libhdfs, and the right to change the files"
        return "access to the tables' storage"

    def files(self) -> list[str]:
        """The relative paths of all its data files. It first finishes or undoes any `rewrite` that was killed."""
        storage, root = self.open()
        found = {info.path for info in storage.get_file_info(fs.FileSelector(root, recursive=True)) if info.is_file}
        for draft in [PurePosixPath(path) for path in found if path.endswith(_DRAFT_SUFFIX)]:
            original = str(draft.with_name(draft.name[1:].removesuffix(_DRAFT_SUFFIX)))
            if original in found:
                storage.delete_file(str(draft))
            else:  # on HDFS, a move deletes its target first
                storage.move(str(draft), original)
                found.add(original)
        names = (path.removeprefix(f"{root}/") for path in found)
        return sorted(name for name in names if not PurePosixPath(name).name.startswith((".", "_")))


@cache
def _storage(scheme: str, authority: str, options: str) -> tuple[fs.FileSystem, str]:
    if scheme == "hdfs" and find_spec("hdfs_native"):
        from covisit_spark.runtime import native_hdfs

        return native_hdfs.storage(authority), ""
    if scheme in ("s3a", "s3n"):  # Hadoop's names for it
        scheme = "s3"
    storage, bucket = fs.FileSystem.from_uri(f"{scheme}://{authority}/{options}")
    return storage, bucket


def is_unfinished(name: str) -> bool:
    """Whether a file is in a folder where Spark or Hive writes before it commits."""
    return any(part.startswith((".", "_")) for part in PurePosixPath(name).parts)


def batches(storage: fs.FileSystem, path: str, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    with storage.open_input_file(path) as file:
        yield from pq.ParquetFile(file).iter_batches(columns=columns, use_threads=False)


def rewrite(storage: fs.FileSystem, path: str, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> None:
    """Apply `change` to each batch of a Parquet file. The result is written beside it, then renamed into place."""
    file = PurePosixPath(path)
    draft = str(file.with_name(f".{file.name}{_DRAFT_SUFFIX}"))
    schema = pq.read_schema(path, filesystem=storage)
    options = {"version": "1.0", "use_dictionary": False, "write_statistics": _COLUMNS_WITH_STATISTICS}
    is_local = isinstance(storage, fs.LocalFileSystem)
    same_access = with_access_of(Path(path), Path(draft)) if is_local else nullcontext()
    with same_access, pq.ParquetWriter(draft, schema, filesystem=storage, **options) as writer:
        for batch in map(change, batches(storage, path)):
            if batch.num_rows:
                writer.write_batch(batch)
    if is_local:
        with open(draft, "rb") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):  # Hadoop's checksum of the old file
            storage.delete_file(str(file.with_name(f".{file.name}.crc")))
    storage.move(draft, path)
