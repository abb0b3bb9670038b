"""Loading each release's model in the background, while requests go on being answered."""

import asyncio
import logging
import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

from covisit.api.errors import ReleaseChanged, Unavailable
from covisit.api.release_cache import ReleaseCache
from covisit.api.serving_model import ServingModel
from covisit.api.store_reader import StoreReader
from covisit.memory import archive
from covisit.memory.earlier_logs import with_safe_items
from covisit.stores import StoreUnavailable, pieces
from covisit.stores.base import MODEL
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
#: How long after a release appears its model is waited for, if the previous model can answer instead.
FALLBACK_SECONDS = 0.5
#: How long a request waits for a model if no other can answer.
LOAD_SECONDS = 120.0
#: A model that failed to load is tried again after this long, or after five times as long as the attempt took.
RETRY_SECONDS = 1.0
_CATCH_UP = "`covisit catch-up` loads it, unless serving.model is false."
_PUBLISH_AGAIN = "Publish again, with `covisit run` or `covisit refresh`."


class LoadedModel(NamedTuple):
    release_id: str
    model: ServingModel


class ModelLoader:
    """Loads one model at a time, and remembers the last that loaded."""

    def __init__(self, reader: StoreReader) -> None:
        self._reader = reader
        self._last_loaded: LoadedModel | None = None
        self._lock = threading.Lock()

    @property
    def last_model(self) -> ServingModel | None:
        """The live release's model or, while that loads, the previous release's."""
        loaded = self._last_loaded
        return loaded.model if loaded else None

    def drop_last_model(self) -> None:
        self._last_loaded = None

    def load_if_needed(self, release: ReleaseCache) -> None:
        """Start to load the release's model, if it is not loaded, is outdated, or is due for another try."""
        if release.needs_model_loaded:
            release.model = _running_future()
            threading.Thread(target=self._load, args=(release, release.model), daemon=True).start()
        elif time.monotonic() > release.retry_at:
            # `release.model` keeps its error until this try ends, so no request waits for it.
            release.retry_at = math.inf
            threading.Thread(target=self._load, args=(release, _running_future()), daemon=True).start()

    async def wait_for_model(self, release: ReleaseCache, or_previous: bool) -> tuple[str, ServingModel]:
        """The release's id and model. With `or_previous`, the previous release's while a large model is loading."""
        future = release.model
        if future is None:
            raise Unavailable(f"The store has this release's lists, but not its model. {_CATCH_UP}")
        if not future.done() and (previous := await self._wait_or_fall_back(release, future, or_previous)):
            return previous
        error = future.exception()
        if isinstance(error, ReleaseChanged):
            raise ReleaseChanged
        if error:
            raise Unavailable(str(error))
        model = future.result()
        if model.is_outdated:
            raise ReleaseChanged
        return release.release_id, model

    async def _wait_or_fall_back(
        self, release: ReleaseCache, future: Future[ServingModel], or_previous: bool
    ) -> LoadedModel | None:
        """None once the load has ended. If it takes too long, the previous model."""
        previous = self._last_loaded if or_previous else None
        if previous and previous.model.is_outdated:
            previous = None
        seconds = release.first_seen + FALLBACK_SECONDS - time.monotonic() if previous else LOAD_SECONDS
        with suppress(Exception):
            await asyncio.wait_for(asyncio.wrap_future(future), max(seconds, 0))
        if future.done():
            return None
        if previous is None:
            raise Unavailable("The release's model is still loading.")
        if previous.model.is_outdated:  # one of its pins or boosts ended during the wait
            raise ReleaseChanged
        return previous

    def _load(self, release: ReleaseCache, future: Future[ServingModel]) -> None:
        started = time.monotonic()
        previous_error = release.model_error
        try:
            model = self._read_model(release)
        except ReleaseChanged:
            release.model = future
            future.set_exception(ReleaseChanged())
        except Exception as cause:
            error = Unavailable(_describe_load_error(cause))
            if str(error) != str(previous_error):
                log.warning("%s", error)
            future.set_exception(error)
            release.model = future
            elapsed = time.monotonic() - started
            release.retry_at = time.monotonic() + max(RETRY_SECONDS, 5 * elapsed)
        else:
            if previous_error:
                log.info("The model of release %s is loaded now", release.release_id)
            release.model = future
            future.set_result(model)

    def _read_model(self, release: ReleaseCache) -> ServingModel:
        with self._lock, TemporaryFile() as file:
            try:
                pieces.join(lambda keys: self._reader.records_blocking(release, MODEL, keys), file)
            except ValueError as error:
                raise CovisitError(f"The store's model is damaged: {error}. {_PUBLISH_AGAIN}") from None
            attribute_names = self._reader.attribute_names(release)
            with archive.intact("The store's model", _PUBLISH_AGAIN):
                model = ServingModel(with_safe_items(archive.read(file)), attribute_names)
            self._last_loaded = LoadedModel(release.release_id, model)
        return model


def _running_future() -> Future[ServingModel]:
    future: Future[ServingModel] = Future()
    future.set_running_or_notify_cancel()  # so that a request that stops waiting cannot cancel it
    return future


def _describe_load_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for the model. Give the API more, or lower `neighbours` or `svd.rank`."
    if isinstance(error, OSError) and not isinstance(error, StoreUnavailable):
        return (
            f"The model could not be unpacked in the temporary folder: {error}. "
            "Make room there, or start the API with another TMPDIR."
        )
    return str(error)
