"""What a generation asks of a runner that is on another machine."""

from typing import Any, Protocol

from plugbay_host.runtime.launchers import Process


class Usage(Protocol):
    memory: int
    cpu_seconds: float
    cpu_percent: float


class Remote(Protocol):
    worker: str

    @property
    def usage(self) -> Usage:
        """As its worker last measured."""

    def attach(self) -> Process:
        """In place of a launch: connect the generation's peer to the runner."""

    def adapt(self, method: str, params: list[Any]) -> list[Any]:
        """The parameters of a request, as they must be over there."""

    def dump_stack(self) -> None: ...
