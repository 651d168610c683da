"""Starts BigQuery's jobs, waits for them, and notes what they have cost."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import Conflict
from google.cloud import bigquery

from headwater.engines.interface import arrow_schema
from headwater.sql.types import Columns
from headwater.stores.meter import Cost, Meter

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Jobs:
    client: Any
    dag: str
    task: str
    """The DAG and the task label every job, so that a bill can be split by them."""
    meter: Meter
    max_gigabytes_billed: float | None

    def query(self, sql: str, parameters: Sequence[Any] = (), **settings: Any) -> Any:
        """Returns the rows of the last statement."""
        config = self._query_config(query_parameters=list(parameters), **settings)
        return self._finish(self.client.query(sql, job_config=config))

    def query_once(self, sql: str, name: str) -> None:
        """Runs a script, unless a job of this name has. A retry thus waits for the job that a killed try has left."""
        for number in count():
            job_id = f"headwater_{name}_{number}"
            try:
                job = self.client.query(sql, job_config=self._query_config(), job_id=job_id, job_retry=None)
            except Conflict:
                if (job := self.client.get_job(job_id)).error_result:
                    continue
            self._finish(job)
            return

    def load(self, table: Any, columns: Columns, rows: "pa.RecordBatchReader", *, replaces: bool = False) -> None:
        """Adds the rows to a table of the client's, by a load job from Parquet. Those are free."""
        import pyarrow.parquet as pq

        row_count = 0
        with TemporaryFile() as file:
            with pq.ParquetWriter(file, schema := arrow_schema(columns)) as writer:
                for batch in rows:
                    writer.write(batch.cast(schema))
                    row_count += len(batch)
            if row_count or replaces:
                config = bigquery.LoadJobConfig(source_format="PARQUET", schema=table.schema, labels=self._labels)
                config.write_disposition = "WRITE_TRUNCATE" if replaces else "WRITE_APPEND"
                self._finish(self.client.load_table_from_file(file, table, rewind=True, job_config=config))

    @property
    def _labels(self) -> Mapping[str, str]:
        labels = {"app": "headwater", "dag": self.dag, "task": self.task}
        return {name: re.sub("[^a-z0-9_-]", "_", value.lower())[:63] for name, value in labels.items()}

    def _query_config(self, **settings: Any) -> Any:
        config = bigquery.QueryJobConfig(labels=self._labels, **settings)
        if self.max_gigabytes_billed:
            config.maximum_bytes_billed = round(self.max_gigabytes_billed * 10**9)
        return config

    def _finish(self, job: Any) -> Any:
        """A script's figures include those of its statements."""
        try:
            return job.result()
        finally:
            statistics = job._properties.get("statistics", {})  # the client shows a load's slot time nowhere else
            billed = int(statistics.get("query", {}).get("totalBytesBilled", 0))
            slot_seconds = int(statistics.get("totalSlotMs", 0)) / 1000
            self.meter.add(Cost(self.dag, self.task, "bigquery", job.job_id, billed, slot_seconds))
