"""Running kernels on Spark's workers: the code and the read-only arrays travel as artifacts."""

import hashlib
import io
import mmap
import pickle
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from covisit_spark.runtime.versions import add_artifact, artifact_name, is_connect

T = TypeVar("T")
_ALIGNMENT = 64


@dataclass(frozen=True)
class SharedFile(Generic[T]):
    """A handle to a value whose arrays every task on a machine maps from one file."""

    name: str
    #: The value without its arrays' contents.
    pickled: bytes
    #: Where each array starts and ends in the file.
    spans: tuple[tuple[int, int], ...]

    def load(self) -> T:
        from pyspark import SparkFiles

        with open(SparkFiles.get(self.name), "rb") as file:
            # Copy-on-write, so that the arrays are writable and the kernels need one signature.
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        value: T = pickle.loads(self.pickled, buffers=[memory[start:end] for start, end in self.spans])
        return value


def share(spark: SparkSession, value: T) -> SharedFile[T]:
    """Send arrays to every worker once. In a closure they would be copied for each task, on the driver's heap."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts: list[bytes | memoryview] = [bytes(_ALIGNMENT)]  # an empty file cannot be mapped
    spans = []
    start = _ALIGNMENT
    for data in (buffer.raw() for buffer in buffers):
        padding = -data.nbytes % _ALIGNMENT
        parts += [data, bytes(padding)]
        spans.append((start, start + data.nbytes))
        start += data.nbytes + padding
    return SharedFile(_send(spark, parts, ".arrays"), pickled, tuple(spans))


def map_batches(
    frame: DataFrame, function: Callable[[Iterator[pa.RecordBatch]], Iterable[dict[str, Any]]], schema: str
) -> DataFrame:
    """Run `function` on each partition. It yields columns by name, in the schema's order."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for columns in function(batch for batch in batches if batch.num_rows):
            yield pa.record_batch(columns)

    _send(frame.sparkSession, [_package()], ".zip")
    return frame.mapInArrow(task, schema)


def wake_workers(spark: SparkSession) -> None:
    """Start the session's Python workers, which takes seconds, so that a later step need not wait for them."""
    if is_connect(spark):  # no other session outlives its step
        row = spark.range(0, 1, 1, 1)
        map_batches(row, lambda batches: ({"id": batch["id"]} for batch in batches), "id long").collect()


def count_cores(spark: SparkSession) -> int:
    """Spark's default parallelism, which Spark Connect has no call for. It counts only executors that have joined."""
    last: int = spark.range(100_000).select(F.spark_partition_id()).tail(1)[0][0]
    return last + 1


@cache
def _package() -> bytes:
    """This package as a zip, whose bytes depend on the sources alone."""
    root = Path(__file__).parents[1]
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as package:
        for file in sorted(root.rglob("*.py")):
            package.writestr(zipfile.ZipInfo(file.relative_to(root.parent).as_posix()), file.read_bytes())
    return archive.getvalue()


_sent_files: dict[str, Path] = {}
#: So that a thread does not count on a file that another is still sending.
_sending = threading.Lock()


def _send(spark: SparkSession, parts: list[bytes | memoryview], suffix: str) -> str:
    """Add an artifact named by its content, so that a session never sees one name with two contents."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    name = f"covisit_{digest.hexdigest()[:24]}{suffix}"
    # A driver in this process serves the file from where it lies, so it has to outlive the call.
    with _sending:
        if name not in _sent_files:
            path = Path(tempfile.mkdtemp(prefix="covisit-"), artifact_name(name))
            _sent_files[name] = path
            with path.open("wb") as file:
                file.writelines(parts)
            add_artifact(spark, path)
    return _sent_files[name].name


def forget_artifacts() -> None:
    """Delete the local copies. Call it when a step is done with its session."""
    while _sent_files:
        _, path = _sent_files.popitem()
        shutil.rmtree(path.parent, ignore_errors=True)
