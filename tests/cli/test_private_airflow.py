"""The private parts of Airflow that embedded/dag_run.py uses, to run a DAG's tasks side by side."""

from inspect import getsource, signature


def test_dag_test_still_runs_each_task_through_the_function_that_is_replaced():
    from airflow.sdk.definitions import dag

    assert {"ti", "task"} <= set(signature(dag._run_task).parameters)
    assert "_run_task(" in getsource(dag.DAG.test)


def test_the_api_in_this_process_can_be_started_early_and_made_anew_in_a_fork():
    from airflow.sdk.execution_time import supervisor

    assert callable(supervisor.InProcessTestSupervisor._api_client)
    assert hasattr(type(supervisor.in_process_api_server()), "transport")
