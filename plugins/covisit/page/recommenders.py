"""How the page finds each DAG's database: the DAG carries it, so the API server needs no config file."""

import json

from covisit import config
from covisit.settings import Settings

TAG = "covisit"
_KEY = "covisit_warehouse"


def address(settings: Settings) -> dict[str, str]:
    """An entry for the DAG's `default_args`, which Airflow stores and no operator reads."""
    values = config.dump(settings)
    return {_KEY: json.dumps({name: values[name] for name in ("database", "hive")})}


def dag_teams() -> dict[str, str | None]:
    """The id of each covisit DAG that Airflow knows, with the team that owns it."""
    from airflow.models.dag import DagModel, DagTag
    from airflow.utils.session import create_session
    from sqlalchemy import select

    tagged = select(DagModel.dag_id).join(DagTag).where(DagTag.name == TAG, ~DagModel.is_stale)
    with create_session() as session:
        dag_ids = sorted(session.scalars(tagged))
    return {dag_id: DagModel.get_team_name(dag_id) for dag_id in dag_ids}


def settings_of(dag_id: str) -> Settings | None:
    """Enough settings to reach the DAG's database, whose build log holds the rest. None if it is not covisit's."""
    from airflow.models.serialized_dag import SerializedDagModel

    dag = SerializedDagModel.get_dag(dag_id)
    stored = dag.default_args.get(_KEY) if dag else None
    return config.parse(json.loads(stored)) if stored else None
