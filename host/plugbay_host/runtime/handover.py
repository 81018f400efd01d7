"""The value that a generation hands to its successor."""

from typing import Any

from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_sdk.errors import CallFailed, ErrorCode


class HandedState:
    """Kept by the host until some generation serves, so that no failed swap loses it."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._value: Any = None

    async def take_from(self, old: Generation, *, unloading: bool) -> None:
        """A failure is only logged: a faulty `on_handover` must not keep its own fix out."""
        if old.phase is not Phase.LOADED:
            return
        try:
            self._value = await old.request(
                "hand_over", [unloading], self._timeout, "on_handover (runtime.unload_timeout)"
            )
        except CallFailed as error:
            self._value = None
            if error.code is not ErrorCode.E_METHOD_NOT_ALLOWED:  # Not every kind of runner has it.
                old.log("error", f"on_handover gave no state to hand over: {lifecycle.describe(error)}")

    async def give_to(self, generation: Generation) -> None:
        if self._value is None:
            return
        try:
            await generation.request("take_over", [self._value], self._timeout, "handover of state")
        except CallFailed as error:
            if error.code is not ErrorCode.E_METHOD_NOT_ALLOWED:
                raise

    def drop(self) -> None:
        self._value = None
