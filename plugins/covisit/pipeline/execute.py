"""Running one step of each kind. A step's code is imported only now, since Airflow parses the DAG far more often."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from covisit.pipeline.table import Kind, Step
from covisit.steps.context import StepContext
from covisit.warehouse import records
from covisit.warehouse.base import Row, Warehouse
from covisit.warehouse.build import Build

if TYPE_CHECKING:
    from covisit_spark.runtime.engine import Engine


def step_file(name: str) -> ModuleType:
    return import_module(f"covisit.steps.{name}")


def run(step: Step, context: StepContext) -> Any:
    """Run a step of any kind on the context's warehouse. Like the functions below, it returns JSON values."""
    warehouse = context.warehouse
    with keeping_erasures(step, context):
        if step.kind == Kind.SQL:
            statements = statements_of(step, warehouse, context.build, context.xcom_pull)
            results = [warehouse.query(statement) for statement in statements]
            return result_of_sql(step, context, results[-1])
        if step.kind == Kind.SCRIPT:
            return warehouse.on_engine(lambda engine: run_script(step, context, engine))
        return run_python(step, context)


def run_python(step: Step, context: StepContext) -> Any:
    file = "forget" if context.build.mode == "forget" else step.name
    return records.dump(step_file(file).run(context))


def run_script(step: Step, context: StepContext, engine: "Engine") -> Any:
    return records.dump(step_file(step.helper or "scripts").run(context, engine))


def statements_of(step: Step, warehouse: Warehouse, build: Build, xcom_pull: Callable[[str], Any]) -> list[str]:
    return warehouse.render(f"{step.name}.sql", build=build, xcom_pull=xcom_pull)


def result_of_sql(step: Step, context: StepContext, rows: list[Row]) -> Any:
    """`rows` are those of the step's last statement."""
    return records.dump(step_file(step.helper).run(context, rows)) if step.helper else None


@contextmanager
def keeping_erasures(step: Step, context: StepContext) -> Iterator[None]:
    """Once the step has ended, however it did, take out again any user who was forgotten while it ran."""

    def erase_again() -> None:
        if step.writes_users:
            step_file("erasure.tables").after_step(context.warehouse, context.build)

    try:
        yield
    except Exception:
        with suppress(Exception):  # the step's own error says more, and the next build erases too
            erase_again()
        raise
    erase_again()
