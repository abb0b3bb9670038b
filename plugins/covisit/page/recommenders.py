"""The covisit DAGs that Airflow knows."""

from airflow.models.dag import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from covisit.scheduling import address
from covisit.settings import Settings


def dag_teams() -> dict[str, str | None]:
    """The team that owns each covisit DAG, by DAG id."""
    tagged = select(DagModel.dag_id).join(DagTag).where(DagTag.name == address.TAG, ~DagModel.is_stale)
    with create_session() as session:
        dag_ids = sorted(session.scalars(tagged))
    return {dag_id: DagModel.get_team_name(dag_id) for dag_id in dag_ids}


def settings_of(dag_id: str) -> Settings | None:
    """The settings that a DAG was parsed with, or None if Airflow has no such covisit DAG."""
    dag = SerializedDagModel.get_dag(dag_id)
    return address.settings_in(dag.default_args) if dag else None
