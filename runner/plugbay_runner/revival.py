"""Tells whether a second `on_load` has undone `on_unload`, as a rollback needs it to.

Most plugins are written to be loaded once. Some set a stop flag that nothing resets, or close what only
their constructor opens, and would come back with their commands answering and their work dead.
So whatever held after the first `on_load`, and still held before `on_unload`, must hold again.
A false alarm costs only a new runner.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from itertools import islice
from types import FunctionType, LazyImportType, ModuleType
from typing import Any, Final

from plugbay_runner import system
from plugbay_runner.instance import Refused

# Time for a task that finds its stop flag set to end.
_SETTLE: Final = 0.05
_MAX_ATTRIBUTES: Final = 10_000
_MAX_NAMED: Final = 3


class Revival:
    def __init__(
        self, plugin: object, folder: str, tasks: Callable[[], Collection[asyncio.Task[Any]]]
    ) -> None:
        self._plugin = plugin
        self._folder = folder
        self._tasks = tasks
        self._lasting: set[str] | None = None

    async def after_load(self) -> None:
        """Raises Refused if this is not the first load, and something has not come back."""
        if self._lasting is None:
            self._lasting = self._facts()
            return
        lost, work = self._lasting - self._facts(), self._lasting & self._work()
        if work and not lost:
            await asyncio.sleep(_SETTLE)
            lost = work - self._work()
        if lost:
            raise Refused(f"it did not bring back {', '.join(sorted(lost)[:_MAX_NAMED])}")

    def before_unload(self) -> None:
        if self._lasting:
            self._lasting &= self._facts()

    def _facts(self) -> set[str]:
        held = range(len(system.sockets_and_written_files()))
        return {
            *islice(self._attributes(), _MAX_ATTRIBUTES),
            *self._work(),
            *(f"its socket or open file no. {number}" for number in held),
        }

    def _work(self) -> set[str]:
        return {f"the task {getattr(task.get_coro(), '__qualname__', '')}" for task in self._tasks()}

    def _attributes(self) -> Iterator[str]:
        """Flags, and what is None or not, in the plugin's own objects and in those that they hold."""
        modules = {
            name: module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and str(vars(module).get("__file__")).startswith(self._folder)
        }
        queue = deque[tuple[str, object]]([("self", self._plugin), *sorted(modules.items())])
        seen = {id(each) for _, each in queue}
        while queue:
            path, owner = queue.popleft()
            is_own = type(owner) is ModuleType or _class_of(owner).__module__ in modules
            for name, value in _members(owner):
                kind = type(value)
                if value is None or kind is bool:
                    yield f"{path}.{name} = {value}"
                elif issubclass(kind, Enum):
                    yield f"{path}.{name} = {value._name_}"
                elif kind not in (FunctionType, LazyImportType, ModuleType):
                    yield f"{path}.{name}"
                    foreign_class = issubclass(kind, type) and value.__module__ not in modules
                    if is_own and not foreign_class and id(value) not in seen:
                        seen.add(id(value))
                        queue.append((f"{path}.{name}", value))


def _class_of(owner: Any) -> Any:
    return owner if issubclass(type(owner), type) else type(owner)


def _members(owner: object) -> list[tuple[str, Any]]:
    """Past any `__getattr__`, so that looking runs none of the plugin's code."""
    try:
        members = list(object.__getattribute__(owner, "__dict__").items())
    except AttributeError:
        return []
    return [(name, value) for name, value in members if not str(name).startswith("__")]
