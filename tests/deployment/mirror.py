"""Sends each statement to Apache Hive, and compares what it returns or writes with Spark's answer."""

import json
import re
from collections import Counter

from pyhive import hive as pyhive
from pyhive.exc import OperationalError

INSERT = re.compile(r"INSERT OVERWRITE TABLE (\S+) PARTITION \((.*), (\w+)\)")


def plain(value):
    """Both engines send arrays and maps as JSON text. Floats may differ in the last digits of a sum."""
    if isinstance(value, str) and value[:1] in ("[", "{"):
        value = json.loads(value)
    if isinstance(value, dict):
        return tuple(sorted((key, plain(part)) for key, part in value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return float(f"{value:.12g}") if isinstance(value, float) else value


def names(description):
    return [column[0].rpartition(".")[2] for column in description]


class Mirror:
    def __init__(self, hive, spark_port):
        self.hive = hive
        self.cursor = pyhive.connect("127.0.0.1", spark_port, username="covisit").cursor(arraysize=10_000)
        #: The statements that Hive has run, and what it refused or answered unlike Spark.
        self.ran, self.differences = [], []

    def spark(self, statement):
        self.cursor.execute(statement)
        return self.cursor.description, self.cursor.fetchall() if self.cursor.description else []

    def execute(self, statement):
        """Only Hive changes anything, so later steps build on what it wrote."""
        try:
            description, rows = self.hive.execute(statement)
        except OperationalError as error:
            # Spark stands in, so that one run of these slow tests finds every statement that Hive refuses.
            self.differences.append(f"Hive refused: {error}")
            return self.spark(statement)
        self.ran.append(statement)
        if insert := INSERT.search(statement):
            expected = self.spark(statement.replace(insert[0], ""))[1]
            self._compare(statement, self._written(*insert.groups(), {row[-1] for row in expected}), expected)
        elif statement.startswith(("SELECT", "WITH", "SHOW PARTITIONS")):
            columns, expected = self.spark(statement)
            self._compare(statement, [names(description), *rows], [names(columns), *expected])
        return description, rows

    def _written(self, table, fixed, last_column, values):
        """The new partition as Spark reads it, without the columns that the statement fixed."""
        description, rows = self.spark(f"SELECT * FROM {table} WHERE {fixed.replace(', ', ' AND ')}")
        kept = [n for n, name in enumerate(names(description)) if f"{name} = " not in fixed]
        # A build's earlier entries in the log share the fixed columns.
        return [[row[n] for n in kept] for row in rows if last_column != "entry_id" or row[-1] in values]

    def _compare(self, statement, from_hive, from_spark):
        hive, spark = Counter(map(plain, from_hive)), Counter(map(plain, from_spark))
        if hive != spark:
            only = f"Only in Hive: {list(hive - spark)[:3]}\nOnly in Spark: {list(spark - hive)[:3]}"
            self.differences.append(f"{statement}\n{only}")
