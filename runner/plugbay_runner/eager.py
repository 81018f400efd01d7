"""Tasks that begin without waiting for a loop turn, where Python has them."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

# Only tasks made with this start eagerly. A task factory would reorder a plugin's own code as well.
start_task: Callable[..., asyncio.Task[Any]] = asyncio.Task
if sys.version_info >= (3, 12):
    start_task = partial(asyncio.Task, eager_start=True)
