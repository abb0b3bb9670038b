"""Plans a return to the earlier lists. What has sold out, been blocked or ended since then must not return with them.

If nothing has, `publish` only switches back. Otherwise the run refreshes the earlier build without those items, so
that its lists are full, and `publish` switches to that.
"""

import logging
from dataclasses import replace

from covisit.settings import Settings
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build import Build, Rollback
from covisit.warehouse.build_log import BuildLog, LogEntry
from covisit_spark.errors import CovisitError

log = logging.getLogger(__name__)
#: A catalogue that withdraws more of the earlier items than this is taken for the fault that is being undone.
_MAX_WITHDRAWN_SHARE = 0.5
#: These say where and how a run works, and not what its lists hold, so they are today's.
_OPERATIONAL_SETTINGS = ("scratch", "retention", "serving", "notify", "tasks", "hive", "spark")


def plan(warehouse: Warehouse, build_log: BuildLog, run_hash: str) -> Build:
    """Return the run's build: a `rollback` if the earlier lists can return as they are, or else a `refresh` of them."""
    settings = warehouse.settings
    live = build_log.require_live(settings.database)
    run_id = f"rollback_{run_hash}"
    switch_back = replace(live.build, build_id=run_id, mode="rollback", settings=settings)
    if _is_done(build_log, run_id):
        return switch_back
    if len(build_log.published) < 2:
        raise CovisitError(f"{settings.database} keeps no earlier published build to return to.")
    earlier = build_log.published[-2]
    rollback = Rollback(run_id, live.build_id, live.release_id, earlier.build_id, earlier.release_id)
    rollback = _with_withdrawals(warehouse, rollback, has_catalogues=_has_catalogue(live) and _has_catalogue(earlier))

    rules = earlier.build.settings.on(settings.today)
    rules = _with_blocks(rules, live.build.settings)
    rules = _with_blocks(rules, settings)
    has_withdrawals = rollback.follows_stock or rollback.follows_removals
    if rules == earlier.build.settings and not has_withdrawals:
        return replace(switch_back, rollback=rollback)

    rules = _without_dropped_lists(rules, settings)
    rules = replace(rules, **{name: getattr(settings, name) for name in _OPERATIONAL_SETTINGS})
    refresh = earlier.refreshed(f"{earlier.build.day:%Y%m%d}_{run_hash}", rules)
    return replace(refresh, rollback=rollback)


def undoing_entry(build_log: BuildLog, build: Build) -> LogEntry | None:
    """The entry that takes the live build back, unless an earlier try of this run has written it."""
    rollback = build.rollback
    if rollback is None or _is_done(build_log, rollback.run_id):
        return None
    live = build_log.require_live(build.settings.database)
    if live.build_id != rollback.undone_id:
        raise CovisitError(
            f"This run was to take back build {rollback.undone_id}, but {live.build_id} has gone live since. "
            "Nothing was changed. If its lists are bad too, roll back again."
        )
    return replace(live, status="rolled_back", run_id=rollback.run_id)


def _is_done(build_log: BuildLog, run_id: str) -> bool:
    return any(entry.run_id == run_id for entry in build_log.entries)


def _has_catalogue(entry: LogEntry) -> bool:
    return entry.build.settings.catalogue is not None


def _with_withdrawals(warehouse: Warehouse, rollback: Rollback, has_catalogues: bool) -> Rollback:
    """Decide whether the items that the live catalogue has made ineligible, or removed, stay out of the lists."""
    counts = warehouse.run("withdrawn.sql", rollback=rollback)[0][0]
    offered = counts["offered"]
    follows_stock = _should_stay_out(counts["ineligible"], offered, "ineligible")
    follows_removals = has_catalogues and _should_stay_out(counts["removed"], offered, "gone from the catalogue")
    return replace(rollback, follows_stock=follows_stock, follows_removals=follows_removals)


def _should_stay_out(withdrawn: int | None, offered: int, description: str) -> bool:
    if not withdrawn:
        return False
    if withdrawn > _MAX_WITHDRAWN_SHARE * offered:
        log.warning("%s of %s items are %s, which looks like a fault. They return.", withdrawn, offered, description)
        return False
    log.info("%s items are %s since the earlier build, and stay out of its lists.", withdrawn, description)
    return True


def _with_blocks(rules: Settings, later: Settings) -> Settings:
    """`rules`, with all that the later settings block: in every list, or in one."""
    rules = replace(rules, block=tuple(dict.fromkeys((*rules.block, *later.block))))
    for definition in rules.definitions:
        blocked = later.asked.get(definition.name, {}).get("block", ())
        if added := [item for item in blocked if item not in definition.method.block]:
            list_settings = rules.asked.get(definition.name, {})
            list_settings = list_settings | {"block": [*list_settings.get("block", ()), *added]}
            rules = replace(rules, lists=(rules.lists or {}) | {definition.name: list_settings})
    return rules


def _without_dropped_lists(rules: Settings, today: Settings) -> Settings:
    """The DAG has a task only for the lists of today's config."""
    configured = {each.name for each in today.possible_definitions}
    for name in [each.name for each in rules.definitions if each.name not in configured]:
        log.warning("The list %s does not return, since the config no longer has it.", name)
        rules = rules.without(name)
    return rules
