"""Run one source through a subtractor and a monitor into any number of outputs."""

from figureground._config.run import RunOptions
from figureground.runs.config import read_config, write_config
from figureground.runs.pipeline import Pipeline, process
from figureground.runs.runner import Summary, run

__all__ = ["Pipeline", "RunOptions", "Summary", "process", "read_config", "run", "write_config"]
