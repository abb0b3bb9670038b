"""The Airflow DAG: wiring only. Each step is in the file of its name, under include/ or covisit/steps/."""

import os
from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from airflow.sdk import DAG, Asset, TaskGroup, chain
from airflow.sdk.definitions.param import ParamsDict

from covisit import alerts, config
from covisit.embedded import remembered
from covisit.scheduling import address, on_call
from covisit.scheduling.conditions import (
    always,
    cleaning,
    counting,
    expecting,
    learning,
    linking,
    listing,
    making,
    packing,
    seeing,
    serving,
)
from covisit.scheduling.operators import HiveStep, Plan, PythonStep, SparkStep, Wait
from covisit.scheduling.params import params
from covisit.settings import Settings
from covisit.versions import timetable


def create_dag(dag_id: str, settings: Settings) -> DAG:
    tasks = settings.tasks
    dag = DAG(
        dag_id,
        description=f"Similar items and 'guess you like' lists in {settings.database}",
        doc_md=on_call.DAG,
        schedule=timetable(settings.schedule, settings.timezone) if settings.schedule else None,
        start_date=datetime(2000, 1, 1, tzinfo=ZoneInfo(settings.timezone)),
        catchup=False,
        max_active_runs=4,
        params=params(settings),
        deadline=alerts.deadline(settings.notify),
        tags={address.TAG},
        auto_register=False,
        default_args={
            "owner": tasks.owner,
            "retries": tasks.retries,
            "retry_delay": timedelta(seconds=tasks.retry_seconds),
            "execution_timeout": timedelta(minutes=tasks.timeout_minutes),
            "on_failure_callback": partial(alerts.on_failure, settings.notify),
            "trigger_rule": "none_failed",  # each mode but build skips the steps that it does not need
            **{key: value for key, value in (("queue", tasks.queue), ("pool", tasks.pool)) if value},
            **address.of(settings),
        },
    )
    sql = partial(HiveStep, settings=settings)
    spark = partial(SparkStep, settings=settings)
    lists = Asset(name=f"{settings.database}.lists", uri=f"covisit://{settings.database}/lists")
    # Airflow adds to a task's priority that of all the tasks after it. These count all before them, and with them the
    # weight of `plan`. So they and `plan`, which are all that a rollback runs, go ahead of any other build's tasks.
    alone = partial(PythonStep, when=always, max_active_tis_per_dag=1, weight_rule="upstream")

    with dag:
        plan = Plan(task_id="plan", settings=settings, priority_weight=10)
        wait = Wait(task_id="wait", settings=settings)
        source = PythonStep(task_id="catalogue_source")
        loaded = spark(task_id="events", through="events")
        scored = PythonStep(task_id="hit_rate", when=counting)
        basic, catalogue = sql(task_id="basic"), sql(task_id="catalogue", when=listing)
        seen, index = spark(task_id="seen", through="seen", when=seeing), spark(task_id="index")
        totals = sql(task_id="totals", answers=True)
        pi = PythonStep(task_id="pi", when=counting)
        fu, fi = sql(task_id="fu"), sql(task_id="fi")
        co_count, jaccard, svd = spark(task_id="co_count"), spark(task_id="jaccard"), spark(task_id="svd")
        iteminfo, userinfo = spark(task_id="iteminfo", when=expecting), sql(task_id="userinfo", when=expecting)
        sim = spark(task_id="sim", when=expecting)
        top_n = spark(task_id="top_n", when=listing)
        user_top_n = spark(task_id="user_top_n", when=listing)
        log, links = spark(task_id="log", when=packing), spark(task_id="links", when=linking)
        ranker = spark(task_id="ranker", through="ranker", when=learning, priority_weight=10)  # it uses one core
        further = [each for each in settings.possible_definitions if each.recipe]
        with (
            TaskGroup("lists", tooltip="The lists beyond similar items and 'guess you like'")
            if further
            else nullcontext()
        ):
            made = [spark(task_id=each.name, through="lists", when=making(each.name)) for each in further]
        gate = PythonStep(task_id="check")

        if settings.variant_of:  # the catalogue says what `basic` pools
            chain(loaded, catalogue, seen, basic, index)
            chain(seen, scored)
            chain(log, index)
        elif settings.catalogue:
            chain(loaded, basic, [catalogue, seen], index)
            chain(log, catalogue)
        else:  # the items are those of the events
            chain(loaded, basic, seen, index, catalogue, totals)
            chain(log, catalogue)
        chain(plan, wait, loaded)
        chain(index, totals, [pi, fu, fi, co_count, svd])
        chain(wait, source, catalogue)
        chain(loaded, scored, gate)
        chain([co_count, fi], iteminfo, sim)
        chain(fu, userinfo, sim)
        chain(pi, sim)
        chain(co_count, jaccard)
        chain([sim, jaccard, svd], top_n, user_top_n, gate)
        for step in made:
            chain(totals, step, gate)
        chain(loaded, log, [task for task, each in zip(made, further, strict=True) if each.needs_log])
        chain(totals, [links, ranker], user_top_n)
        chain(
            gate,
            alone(task_id="publish", outlets=[lists]),
            alone(task_id="serve", when=serving),
            alone(task_id="clean", when=cleaning),
        )
    for task in dag.tasks:
        task.doc_md = on_call.TASKS[task.task_id.partition(".")[0]]  # type: ignore[misc]
        task.params = ParamsDict()  # a task sees the DAG's anyway, and a copy in each triples the time to serialise
    return dag


def create_dags(path: str | Path | None) -> dict[str, DAG]:
    """The DAG of a config file, or one for each file of a folder."""
    configs = config.load_all(Path(path)) if path else {"item_similarity": config.load()}
    if os.environ.get(remembered.SHOWN):
        configs = remembered.beside(configs) | configs
    return {dag_id: create_dag(dag_id, settings) for dag_id, settings in configs.items()}


globals().update(create_dags(os.environ.get("COVISIT_CONFIG")))
