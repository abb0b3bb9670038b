"""A user's SQL, which is written for Spark, run by DuckDB on rows in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from covisit_spark.errors import CovisitError

_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil)


def parse(sql: str, what: str) -> exp.Expression:
    """One statement or expression. `what` names it in an error."""
    with _explained(what):
        parsed = [each for each in sqlglot.parse(sql, read="spark") if each and not isinstance(each, exp.Semicolon)]
    if len(parsed) != 1:
        raise CovisitError(f"{what} must hold one query or expression, and holds {len(parsed)}.")
    assert isinstance(parsed[0], exp.Expression)
    return parsed[0]


def run(query: exp.Expression, tables: Mapping[str, pa.Table], timezone: str, what: str) -> pa.Table:
    """The rows of a query over these tables. It can read nothing else."""
    text_columns = {field.name.lower() for table in tables.values() for field in table.schema if field.type == "string"}
    with _explained(what), duckdb.connect(config={"enable_external_access": False}) as db:
        db.execute("SET TimeZone = ?", [timezone])
        for name, table in tables.items():
            db.register(name, table)
        translated = _with_casts(query.copy(), text_columns).sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
        return db.sql(translated).to_arrow_table()


def _with_casts(query: exp.Expression, text_columns: set[str]) -> exp.Expression:
    """Spark reads text as a number, a time or a truth wherever it meets one. DuckDB has to be told."""
    for node in list(annotate_types(query).find_all(*_COMPARISONS, *_ARITHMETIC)):
        operands = list(node.iter_expressions())
        wanted = "DOUBLE" if isinstance(node, _ARITHMETIC) else _type_among(operands)
        for operand in operands:
            is_text_column = isinstance(operand, exp.Column) and operand.name.lower() in text_columns
            is_text = is_text_column or operand.is_type(*exp.DataType.TEXT_TYPES)
            if wanted and is_text and not node.find(exp.Interval):
                cast = exp.TryCast(to=exp.DataType.build(wanted))
                operand.replace(cast)
                cast.set("this", operand)
    return query


def _type_among(operands: Sequence[exp.Expr]) -> str | None:
    """The type that text is compared as, or None if it is compared as text."""
    kinds = {
        "DOUBLE": exp.DataType.NUMERIC_TYPES,
        "DATE": {exp.DataType.Type.DATE},
        "TIMESTAMPTZ": exp.DataType.TEMPORAL_TYPES,
        "BOOLEAN": {exp.DataType.Type.BOOLEAN},
    }
    return next((name for name, types in kinds.items() if any(each.is_type(*types) for each in operands)), None)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except (sqlglot.errors.SqlglotError, duckdb.Error) as error:
        reason = str(error).partition("\n")[0].rstrip(".!")
        raise CovisitError(
            f"{what} cannot be run on this machine: {reason}. Correct it, or say it with other functions."
        ) from None
