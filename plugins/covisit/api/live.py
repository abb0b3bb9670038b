"""Following the store. An answer is made from one `Edition`, and begun again if the store has moved on meanwhile."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any, TypeVar

import anyio.to_thread
from pydantic_core import from_json

from covisit.api.storefront import Storefront
from covisit.files.earlier_logs import made_safe
from covisit.files.shown import shown_attributes
from covisit.memory import archive
from covisit.memory.earlier_logs import with_safe_items
from covisit.settings import Settings
from covisit.stores import Store, StoreUnavailable, pieces
from covisit.stores.base import MODEL, SHOWN, Held
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
T = TypeVar("T")
POLL_SECONDS = 0.1
#: A store that takes longer over one read counts as down.
ANSWER_SECONDS = 2.0
#: How long a new release's model is waited for, where the last one's can answer, and where it cannot.
PATIENCE_SECONDS, LOAD_SECONDS = 0.5, 120.0
#: A model that failed to load is tried again after this long, or after five times as long as the attempt took.
RETRY_SECONDS = 1.0
CONNECTIONS = 8
_CATCH_UP = "`covisit catch-up` loads it, unless serving.model is false."
_PUBLISH_AGAIN = "Publish again, with `covisit run` or `covisit refresh`."


class Unavailable(Exception):
    """Nothing is wrong with the request, which may succeed later."""


class Moved(Exception):
    """The store holds another release now, or a pin or a boost of this one has just ended."""


class Edition:
    """One release, and what is kept of it in memory. That holds nothing of any user."""

    def __init__(self, held: Held) -> None:
        self.held, self.release_id, self.seen = held, held.release.release_id, time.monotonic()
        self.model: Future[Storefront] | None = None
        self.retry_at = math.inf
        self.attributes: dict[str, dict[str, Any]] = {}
        #: By list and key; and how many entries that is.
        self.lists: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self.entries = 0

    @property
    def model_fault(self) -> Unavailable | None:
        """Why the model could not be loaded."""
        model = self.model
        error = model.exception() if model and model.done() else None
        return error if isinstance(error, Unavailable) else None

    @property
    def needs_model_loaded(self) -> bool:
        if (model := self.model) is None:
            return True
        if not model.done():
            return False
        error = model.exception()
        return isinstance(error, Moved) if error else model.result().is_outdated


class Live:
    def __init__(self, store: Store, settings: Settings) -> None:
        """`settings` say which attributes are shown, for a store that an earlier covisit loaded."""
        store.stay_connected()
        self.store = store
        self._settings = settings
        self.edition: Edition | None = None
        self.fault: Exception | None = None
        #: The last model that loaded, with its release's id.
        self._ready: tuple[str, Storefront] | None = None
        self._asked: float | None = None
        #: The kind that each poll reads. It is the last that failed, so that health fails until that is mended.
        self._polled_kind = "items"
        self._logged_fault: str | None = None
        self._turn, self._loading, self._stopped = threading.Lock(), threading.Lock(), threading.Event()
        self._connections = anyio.CapacityLimiter(CONNECTIONS)

    def start(self) -> None:
        """Returns once the store has answered or failed, and its model has loaded."""

        def watch() -> None:
            while not self._stopped.wait(POLL_SECONDS):
                self._look()

        self._look()
        threading.Thread(target=watch, daemon=True).start()
        if self.edition and self.edition.model:
            self.edition.model.exception()

    def stop(self) -> None:
        self._stopped.set()

    def current(self) -> Edition:
        """A server is not asked: what the last poll found stands."""
        if self.store.is_local:
            self._look()
        elif (asked := self._asked) and time.monotonic() - asked > ANSWER_SECONDS:
            raise self._logged(self._silence())
        if fault := self.fault:
            raise Unavailable(str(fault))
        if (edition := self.edition) is None:
            raise Unavailable(f"{self.store.name} has no lists yet. Use `covisit run` first.")
        return edition

    def require_health(self) -> None:
        """Raises `Unavailable` unless the store, and its model if it has one, can answer."""
        if fault := self.current().model_fault:
            raise Unavailable(str(fault))

    @property
    def last_model(self) -> Storefront | None:
        """The live release's, or while that loads the one before."""
        ready = self._ready
        return ready[1] if ready else None

    async def answer(self, make: Callable[[Edition], Awaitable[T]]) -> T:
        deadline = time.monotonic() + LOAD_SECONDS
        while time.monotonic() < deadline:
            try:
                return await make(self.current())
            except Moved:
                await self._call(self._look)
        raise Unavailable("Releases are following one another faster than they can be read.")

    async def read(self, edition: Edition, kind: str, keys: Sequence[str]) -> dict[str, str]:
        return await self._call(self._read, edition.held, kind, keys)

    async def attributes(self, edition: Edition, items: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Those that may be shown, of the items that the release knows."""
        return await self._call(self._read_attributes, edition.held, items)

    async def model(self, edition: Edition, or_earlier: bool) -> tuple[str, Storefront]:
        """With its release's id. `or_earlier` takes the last release's while a large model is still loading."""
        if (loading := edition.model) is None:
            raise Unavailable(f"The store has this release's lists, but not its model. {_CATCH_UP}")
        if not loading.done():
            ready = self._ready
            earlier = ready if or_earlier and ready and not ready[1].is_outdated else None
            seconds = edition.seen + PATIENCE_SECONDS - time.monotonic() if earlier else LOAD_SECONDS
            with suppress(Exception):
                await asyncio.wait_for(asyncio.wrap_future(loading), max(seconds, 0))
            if not loading.done():
                if earlier and earlier[1].is_outdated:
                    raise Moved
                if earlier:
                    return earlier
                raise Unavailable("The release's model is still loading.")
        if isinstance(error := loading.exception(), Moved):
            raise Moved
        if error:
            raise Unavailable(str(error))
        if loading.result().is_outdated:
            raise Moved
        return edition.release_id, loading.result()

    async def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            if self.store.is_local:
                return function(*arguments)
            with anyio.move_on_after(ANSWER_SECONDS):
                return await anyio.to_thread.run_sync(
                    function, *arguments, abandon_on_cancel=True, limiter=self._connections
                )
        except (OSError, CovisitError) as error:
            raise Unavailable(str(error)) from None
        raise self._silence()

    def _silence(self) -> Unavailable:
        return Unavailable(f"{self.store.name} has not answered for {ANSWER_SECONDS:g} s.")

    def _read(self, held: Held, kind: str, keys: Sequence[str]) -> dict[str, str]:
        try:
            now, found = self._fetch(kind, keys)
        except (OSError, CovisitError):
            self._polled_kind = kind
            raise
        if now != held:
            raise Moved
        return found

    def _read_attributes(self, held: Held, items: Sequence[str]) -> dict[str, dict[str, Any]]:
        listed, shown = self._listed_attributes(held), {}
        for item, text in self._read(held, "items", items).items():
            own = from_json(text)["attributes"]
            if SHOWN not in held.kinds:
                own = made_safe(own, self._settings)
            shown[item] = {name: own[name] for name in shown_attributes(own, listed)}
        return shown

    def _listed_attributes(self, held: Held) -> Sequence[str]:
        """`serving.attributes` as the release was loaded with it, so that a running server follows a change."""
        if SHOWN not in held.kinds:
            return self._settings.serving.attributes
        return list(from_json(self._read(held, SHOWN, ["attributes"])["attributes"]))

    def _fetch(self, kind: str, keys: Sequence[str]) -> tuple[Held | None, dict[str, str]]:
        try:
            return self.store.read_text(kind, keys)
        except StoreUnavailable:  # it may be only a kept connection that the server has closed
            return self.store.read_text(kind, keys)

    def _look(self) -> None:
        with self._turn:
            self._asked = time.monotonic()
            try:
                held = self._fetch(self._polled_kind, [])[0]
                if held and held.damaged:
                    raise Unavailable(self.store.describe_damage(held))
                self._note(held)
                self.fault = self._logged_fault = None
            except Exception as error:  # the watch must outlive whatever a driver raises
                self.fault = self._logged(error)
            finally:
                self._asked = None

    def _logged(self, fault: Exception) -> Exception:
        """Log a fault of the store, once for as long as it lasts."""
        if str(fault) != self._logged_fault:
            self._logged_fault = str(fault)
            log.warning("%s", fault)
        return fault

    def _note(self, held: Held | None) -> None:
        edition = self.edition
        if held is None:
            self.edition = self._ready = None
            return
        if edition is None or edition.held != held:
            edition = Edition(held)
            log.info("Serving the lists of %s (release %s)", held.release.ds, edition.release_id)
        elif self.fault:
            log.info("%s answers again", self.store.name)
        if MODEL not in held.kinds:
            self._ready = None
        elif edition.needs_model_loaded:
            edition.model = _running_future()
            threading.Thread(target=self._load, args=(edition, edition.model), daemon=True).start()
        elif time.monotonic() > edition.retry_at:  # its fault stands meanwhile, and no request waits
            edition.retry_at = math.inf
            threading.Thread(target=self._load, args=(edition, _running_future()), daemon=True).start()
        self.edition = edition

    def _load(self, edition: Edition, model: Future[Storefront]) -> None:
        started, last_fault = time.monotonic(), edition.model_fault
        try:
            front = self._read_model(edition.held)
        except Moved:
            edition.model = model
            model.set_exception(Moved())
        except Exception as error:
            fault = Unavailable(_describe_model_fault(error))
            if str(fault) != str(last_fault):
                log.warning("%s", fault)
            model.set_exception(fault)
            edition.model = model
            edition.retry_at = time.monotonic() + max(RETRY_SECONDS, 5 * (time.monotonic() - started))
        else:
            if last_fault:
                log.info("The model of release %s is loaded now", edition.release_id)
            edition.model = model
            model.set_result(front)

    def _read_model(self, held: Held) -> Storefront:
        with self._loading, TemporaryFile() as file:
            try:
                pieces.join(lambda keys: self._read(held, MODEL, keys), file)
            except ValueError as error:
                raise CovisitError(f"The store's model is damaged: {error}. {_PUBLISH_AGAIN}") from None
            listed = self._listed_attributes(held)
            with archive.intact("The store's model", _PUBLISH_AGAIN):
                front = Storefront(with_safe_items(archive.read(file)), listed)
            self._ready = held.release.release_id, front
        return front


def _running_future() -> Future[Storefront]:
    future: Future[Storefront] = Future()
    future.set_running_or_notify_cancel()  # so that no impatient request can cancel it
    return future


def _describe_model_fault(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for the model. Give the API more, or lower `neighbours` or `svd.rank`."
    if isinstance(error, OSError) and not isinstance(error, StoreUnavailable):
        return (
            f"The model could not be unpacked in the temporary folder: {error}. "
            "Make room there, or start the API with another TMPDIR."
        )
    return str(error)
