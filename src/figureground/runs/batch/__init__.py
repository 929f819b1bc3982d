"""Batch processing: `run` on many recordings, in local processes or on a Ray cluster.

The result directory of an input appears only after all of its files are written. To resume an
interrupted batch, call `batch` again with the same arguments: it skips the finished inputs.
"""

from figureground.runs.batch.driver import BatchSummary, batch

__all__ = ["BatchSummary", "batch"]
