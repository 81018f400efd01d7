"""Checks a plugin's call against its manifest, validates it, and hands it to the back end."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_sdk.capabilities import CAPABILITIES, Capability
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import field_problems
lazy from plugbay_host.plugins.manifest import MANIFEST_NAME
lazy from plugbay_host.runtime.generation import Generation

type Handler[Call: Capability[Any]] = Callable[[Call, Generation], Awaitable[Any]]

log = get_logger()


class Capabilities:
    def __init__(self) -> None:
        self._back_ends: dict[str, tuple[type[Capability[Any]], Handler[Any]]] = {}

    def provide[Call: Capability[Any]](self, declaration: type[Call], handler: Handler[Call]) -> None:
        """Set or replace a back end. It returns the declared result, or raises.

        A PlugbayError becomes the capability's failure value; a CallFailed is raised in the plugin.
        """
        self._back_ends[declaration.capability_name] = (declaration, handler)

    def provides[Call: Capability[Any], H: Handler[Any]](self, declaration: type[Call]) -> Callable[[H], H]:
        """A decorator for the host's own back ends. One that was set before the host started stays."""

        def register(handler: H) -> H:
            self._back_ends.setdefault(declaration.capability_name, (declaration, handler))
            return handler

        return register

    async def serve(self, caller: Generation, name: str, args: dict[str, Any]) -> Any:
        """`caller` comes from the connection, never from the message."""
        back_end = self._back_ends.get(name)
        if back_end is None or (back_end[0].needs_declaration and name not in caller.manifest.capabilities):
            raise _refusal(caller, name)
        declaration, handler = back_end
        try:
            call = declaration.parse(args)
        except ValidationError as error:
            reason = f"Bad arguments. {field_problems(error, 3)}."
        else:
            try:
                return declaration.answer(await handler(call, caller))
            except PlugbayError as error:
                reason = str(error)
            except CallFailed:
                raise
            except Exception:
                log.exception("A capability failed", capability=name, plugin=caller.plugin_id)
                reason = "The host failed; its log has the details."
        # Most failure values carry no reason that a plugin would show.
        caller.log("warning", f"{name} failed: {reason}")
        return declaration.failure(reason)


def _refusal(caller: Generation, name: str) -> CallFailed:
    if name in CAPABILITIES and name not in caller.manifest.capabilities:
        error = CallFailed(
            ErrorCode.E_CAPABILITY_DENIED,
            f"Plugin {caller.plugin_id!r} called {name!r}, which its manifest does not request. "
            f"Add {name!r} to `capabilities` in {caller.snapshot.folder / MANIFEST_NAME}, then reload it.",
        )
        caller.warn(error.message)
        return error
    return CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"This host has no capability {name[:100]!r}.")
