"""Running work in pieces: in this process or on Dask, with progress and checkpoints."""

from elbowroom._parallel.checkpoint import digest, is_saving, report_failure, same_answers
from elbowroom._parallel.rows import Columns, map_rows
from elbowroom._parallel.run import Run
from elbowroom._parallel.tasks import Workers, display, progress
