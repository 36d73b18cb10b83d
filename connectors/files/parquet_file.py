"""Read Parquet, a bounded number of cells at a time."""

from collections.abc import Collection, Hashable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .chunk import Chunk, FileError, Format, Indexes, check_column_names
from .tables import conform, flattened
from .text_source import BLOCK_SIZE

CELLS_PER_CHUNK = 2**20
MAX_ROWS_PER_CHUNK = 2**16

# Arrow cannot select or compare values of these types.
_COMPUTABLE = {
    pa.float16(): pa.float32(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
}


class ParquetReader:
    format: Format = "parquet"
    only: Collection[str] | None = None

    def __init__(self, raw: IO[bytes]) -> None:
        if not raw.seekable():
            raise FileError("Parquet cannot be read from a pipe, because its index is at the end")
        try:
            # Buffered, so that one huge row group is not read whole.
            self._file = pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise FileError(f"not a readable Parquet file: {error}") from None
        self.schema = pa.schema(
            field.with_type(_COMPUTABLE.get(field.type, field.type))
            if isinstance(field.type, Hashable)
            else field
            for field in self._file.schema_arrow
        )
        check_column_names(self.schema.names)
        self._rows_read = 0

    def chunks(self) -> Iterator[Chunk]:
        if not self._file.metadata.num_rows:
            yield _chunk(np.arange(0), self.schema.empty_table())
            return
        try:
            for batch in self._file.iter_batches(self._rows_per_chunk(), use_threads=False):
                numbers = np.arange(len(batch)) + self._rows_read + 1
                self._rows_read += len(batch)
                yield _chunk(numbers, conform(pa.table(batch), self.schema))
        except (pa.ArrowException, OSError) as error:
            raise FileError(f"damaged Parquet after row {self._rows_read}: {error}") from None

    def share_read(self) -> float | None:
        return float(self._rows_read / max(self._file.metadata.num_rows, 1))

    def _rows_per_chunk(self) -> int:
        metadata = self._file.metadata
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        by_size = 8 * BLOCK_SIZE * metadata.num_rows // max(size, 1)
        by_cells = CELLS_PER_CHUNK // max(metadata.num_columns, 1)
        return int(max(1, min(by_size, by_cells, MAX_ROWS_PER_CHUNK)))


def _chunk(numbers: Indexes, cells: pa.Table) -> Chunk:
    return Chunk(numbers, cells, fields=flattened(cells))
