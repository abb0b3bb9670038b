"""Environments with older versions of Airflow and Spark, installed as docs/deployment.md says."""

import shutil
from pathlib import Path

from deployment import fetch

SPARK_3 = "3.5.7"


def oldest():
    """The Python of Airflow 3.1 and Spark 3.5, with the Spark Connect server that its wheel lacks."""
    python = fetch.python("oldest", "apache-airflow==3.1.8", f"pyspark=={SPARK_3}", "pytest")
    (jar,) = fetch.jars("connect-3.5", f"org.apache.spark:spark-connect_2.12:{SPARK_3}", without=["*:*"]).glob("*.jar")
    if not (target := spark_home(python) / "jars" / jar.name).exists():
        shutil.copy(jar, target)
    return python


def between():
    """The Python of Airflow 3.2 and Spark 4.0."""
    return fetch.python("between", "apache-airflow==3.2.2", "pyspark==4.0.4", "pyspark-client==4.0.4", "pytest")


def pins(airflow):
    """What the constraints of that version of Airflow pin, by package."""
    lines = Path(__file__).with_name("airflow_pins.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    column = rows[0].index(airflow)
    return {row[0]: row[column] for row in rows if row[column] != "-"}


def constrained(airflow):
    """Python 3.12 under Airflow's constraints, as on Amazon MWAA. They pin pyspark-client, and leave pyspark to us."""
    pinned = pins(airflow)
    return fetch.python(
        f"constrained-{airflow}",
        f"{fetch.CHECKOUT}[postgres,redis]",
        f"pyspark=={pinned['pyspark-client']}",
        "polars",
        "pytest",
        constraints=[f"{name}=={version}" for name, version in pinned.items()],
        base=fetch.programs("python-3.12", "python=3.12") / "bin" / "python",
    )


def spark_home(python):
    (home,) = python.parents[1].glob("lib/*/site-packages/pyspark")
    return home
