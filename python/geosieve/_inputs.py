"""Python's objects as sources: what is held whole, and what a thread feeds in."""

import json
import queue
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from geosieve import _engine
from geosieve._values import Error, is_geojson

GLANCE_S = 0.05
PATIENCE_S = 1.0
NOTHING = object()


def is_instance(data: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def is_queue(data: object) -> bool:
    return all(hasattr(data, name) for name in ("get", "put", "empty")) and not is_instance(
        data, "asyncio", "Queue"
    )


def import_pyarrow() -> Any:
    try:
        import pyarrow
    except ModuleNotFoundError as error:
        raise ImportError("this needs pyarrow: pip install 'geosieve[pandas]'") from error
    return pyarrow


def from_pandas(frame: Any) -> Any:
    """Arrow, or else records, as for a column of mixed values."""
    pyarrow = import_pyarrow()
    if is_instance(frame.index, "pandas", "DatetimeIndex") and frame.index.name is None:
        frame = frame.reset_index()
    has_index = any(name is not None for name in frame.index.names)
    shaped = [name for name, dtype in frame.dtypes.items() if dtype.name == "geometry"]
    try:
        if shaped:
            return with_geometries(frame, has_index)
        return pyarrow.Table.from_pandas(frame, preserve_index=has_index)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError, OverflowError):
        records = sys.modules["pandas"].DataFrame(frame).reset_index(drop=not has_index)
        for name in shaped:
            shapes = records[name].array
            records[name] = shapes.to_crs(4326) if shapes.crs else shapes
        active = getattr(frame, "active_geometry_name", None)
        if active in shaped[1:]:
            records.insert(0, active, records.pop(active))
        return records.to_dict("records")


def with_geometries(frame: Any, has_index: bool) -> Any:
    """Arrow does not say which of them is the active one, but GeoParquet's metadata does."""
    active = getattr(frame, "active_geometry_name", None)
    shaped = sys.modules["geopandas"].GeoDataFrame(frame)
    table = import_pyarrow().table(shaped.to_arrow(index=has_index))
    return table.replace_schema_metadata({"geo": json.dumps({"primary_column": str(active or "")})})


def from_polars(frame: Any) -> Any:
    """A frame's own stream first copies its chunks into one, which outlasts most queries."""
    return frame.to_struct() if max(frame.n_chunks("all"), default=1) > 1 else frame


def once(name: str, open_stream: Callable[[], object]) -> Callable[[], object]:
    openers = [open_stream]

    def open_once() -> object:
        if not openers:
            raise Error(f"{name} is a stream that can be read only once; make a table of it first")
        return openers.pop()()

    return open_once


def arrow_opener(name: str, data: Any) -> Callable[[], object] | None:
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return lambda: data.scanner().to_reader().__arrow_c_stream__()
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    if is_instance(data, "pyarrow", "RecordBatchReader"):
        from geosieve._batches import conforming_reader

        data = conforming_reader(data.schema, data)
    opener: Callable[[], object] = data.__arrow_c_stream__
    is_stream = isinstance(data, Iterator) or hasattr(data, "read_next_batch")
    return once(name, opener) if is_stream else opener


def hold(engine: _engine.Engine, name: str, data: Any, first_identity: int) -> bool:
    """Adds the data as a finite source. False if it is not of that kind."""
    if is_instance(data, "geopandas", "GeoSeries"):
        data = data.to_frame(data.name or "geometry")
    if is_instance(data, "pandas", "DataFrame"):
        data = from_pandas(data)
    elif is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "polars", "DataFrame"):
        data = from_polars(data)
    if opener := arrow_opener(name, data):
        engine.add_arrow(name, opener, first_identity)
    elif isinstance(data, bytes | bytearray | memoryview):
        engine.add_bytes(name, bytes(data), False)
    elif hasattr(data, "__geo_interface__") or (
        isinstance(data, Mapping) and is_geojson(dict(data))
    ):
        engine.add_bytes(name, _engine.encode(data), False)
    elif isinstance(data, Collection) and not isinstance(data, str | Mapping):
        engine.add_bytes(name, _engine.encode_lines(data), True)
    else:
        return False
    return True


class Feed:
    """Reads an iterator or a queue on a thread of its own, so that nothing waits on it.

    SQL can be planned once it is ready: when its first record shows its columns.
    """

    def __init__(self, name: str, data: Any, example: object, first_identity: int) -> None:
        if not is_queue(data) and (not isinstance(data, Iterable) or isinstance(data, Mapping)):
            raise TypeError(
                f"{name} is of type {type(data).__name__}; a table is a DataFrame, an Arrow table, "
                "a list or iterator of dicts, or a queue"
            )
        self.name = name
        self._data = data
        self._first_identity = first_identity
        self._example = NOTHING if example is None else example
        self._records = self._take_queued() if is_queue(data) else iter(data)
        self._taken: list[object] = []
        self._failure: BaseException | None = None
        self._inlet: _engine.Inlet | None = None
        self._ready, self._attached = threading.Event(), threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name=f"geosieve {name}", daemon=True)

    def is_ready(self, is_patient: bool) -> bool:
        """Patience covers only a record that should be at hand."""
        wait_s = 0.0
        if not self._thread.ident:
            if is_patient and not (is_queue(self._data) and self._data.empty()):
                wait_s = PATIENCE_S
            self._thread.start()
        return self._example is not NOTHING or self._ready.wait(wait_s)

    def attach(self, engine: _engine.Engine) -> None:
        first = self._example if self._example is not NOTHING else next(iter(self._taken), NOTHING)
        if hasattr(first, "__arrow_c_array__"):
            batches = import_pyarrow().RecordBatchReader.from_batches(
                import_pyarrow().record_batch(first).schema, chain(self._taken, self._records)
            )
            hold(engine, self.name, batches, self._first_identity)
        else:
            example = None if first is NOTHING else _engine.encode_lines([first]).decode()
            self._inlet = engine.add_inlet(self.name, example)
        self._attached.set()

    def close(self) -> None:
        self._is_closed = True
        self._attached.set()
        if self._inlet:
            self._inlet.end()
        # So that what is put in the queue from now on stays there.
        if is_queue(self._data) and self._thread.is_alive():
            with suppress(RuntimeError):  # the collector may call this on that very thread
                self._thread.join(PATIENCE_S)

    def _take_queued(self) -> Iterator[object]:
        ending = getattr(queue, "ShutDown", ())
        while not self._is_closed:
            try:
                record = self._data.get(timeout=GLANCE_S)
            except queue.Empty:
                continue
            except ending:
                return
            if record is not None:
                yield record
            if hasattr(self._data, "task_done"):
                self._data.task_done()
            if record is None:
                return

    def _take_first(self) -> None:
        try:
            first = next(self._records, NOTHING)
            self._taken = [] if first is NOTHING else [first]
        except BaseException as exception:
            self._failure = exception
        self._ready.set()

    def _run(self) -> None:
        if self._example is NOTHING:
            self._take_first()
        self._attached.wait()
        inlet = self._inlet
        if not inlet:
            return
        try:
            if self._failure:
                raise self._failure
            push = inlet.push
            for record in chain(self._taken, self._records):
                if not push(record):
                    break
        except BaseException as exception:
            inlet.fail(exception)
        inlet.end()
