"""Holds Arrow batches to their stream's schema, which neither PyArrow nor the C interface does."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa


def conform_column(column: Any, wanted: Any) -> Any:
    """One that cannot be converted without loss is laid out wrongly, so that the engine refuses it
    if the query uses it, and only then."""
    if column.type == wanted:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), wanted)
    if pa.types.is_null(wanted):
        return column
    with suppress(pa.ArrowException):
        converted = column.cast(wanted)
        is_widened = pa.types.is_floating(column.type) and wanted == pa.float64()
        if is_widened or converted.cast(column.type).equals(column):
            return converted
    return pa.nulls(len(column))


def conform(batch: Any, schema: Any) -> Any:
    if not isinstance(batch, pa.RecordBatch) or batch.schema.equals(schema):
        return batch
    if batch.num_columns != len(schema):
        return batch  # the engine refuses it
    names = batch.schema.names
    if names != schema.names and sorted(names) == sorted(schema.names):
        batch = batch.select(schema.names)
    columns = list(map(conform_column, batch.columns, schema.types))
    return pa.RecordBatch.from_arrays(columns, schema.names)


def conforming_reader(schema: Any, batches: Iterable[Any]) -> Any:
    return pa.RecordBatchReader.from_batches(schema, (conform(each, schema) for each in batches))
