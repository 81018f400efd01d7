"""The tools that the planner sees: its own steps, and as many of the others as suit one request."""

from dataclasses import dataclass
from typing import Any, Final

from plugbay_host.agent.extensions import Extension
from plugbay_host.routing.tool_results import ToolResult
from plugbay_host.routing.tools import Tool, function_definition
from plugbay_host.services.terms import index_terms, query_terms

MAX_FOUND: Final = 5
MAX_REMEMBERED: Final = 20
MAX_INDEX_CHARS: Final = 6000


def ending_steps(extensions: dict[str, Extension]) -> list[dict[str, Any]]:
    parameters: dict[str, Any] = {
        "msg_id": {"type": "string", "description": "The message to answer."},
        "reply_reference": {"type": "string", "description": "What to say, with the facts that it needs."},
    }
    if extensions:
        parameters["extensions"] = {
            "type": "object",
            "description": "Extensions for this reply, each with its parameters. Leave out the others.",
            "properties": {name: extension.schema for name, extension in extensions.items()},
        }
    return [
        _step("reply", "Speak in the chat. Ends your turn.", parameters, ["msg_id", "reply_reference"]),
        _step("wait", "Stay silent until the next message. Ends your turn.", {}, []),
    ]


@dataclass(frozen=True, slots=True)
class Menu:
    tools: list[Tool]
    # The names that searches in this chat have found, oldest first.
    found: list[str]
    limit: int

    def definitions(self) -> list[dict[str, Any]]:
        deferred = self._deferred()
        unlisted = {tool.name for tool in deferred}
        listed = [tool.definition for tool in self.tools if tool.name not in unlisted]
        if not deferred:
            return listed
        description = f"Load more tools, by name or by what they do. Not loaded yet:\n{_index(deferred)}"
        query = {"query": {"type": "string", "description": "Names or keywords."}}
        return [*listed, _step("tool_search", description, query, ["query"])]

    def search(self, query: object) -> ToolResult:
        if not isinstance(query, str):
            return ToolResult(False, "tool_search needs a `query`: names or keywords.")
        query = query[:500].lower()
        words = set(query_terms(query))

        def score(tool: Tool) -> int:
            named = tool.name.lower() in query
            in_name, in_text = (
                words.intersection(index_terms(each)) for each in (tool.name, tool.description)
            )
            return 100 * named + 3 * len(in_name) + len(in_text)

        best = [tool for tool in sorted(self.tools, key=score, reverse=True)[:MAX_FOUND] if score(tool)]
        if not best:
            return ToolResult(False, "No tool matches. Try a name from tool_search's list, or other words.")
        names = [tool.name for tool in best]
        self.found[:] = [*(name for name in self.found if name not in names), *names][-MAX_REMEMBERED:]
        return ToolResult(True, f"You can now call:\n{_index(best)}")

    def _deferred(self) -> list[Tool]:
        if len(self.tools) <= self.limit:
            return []
        return [tool for tool in self.tools if tool.visibility == "deferred" and tool.name not in self.found]


def _step(name: str, description: str, properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": required}
    return function_definition(name, description, schema)


def _index(tools: list[Tool]) -> str:
    """A line each, shorter as there are more. A name is never cut."""
    room = min(MAX_INDEX_CHARS // len(tools), 120)
    lines = (f"{t.name}: {' '.join(t.description.split())}"[: max(room, len(t.name))] for t in tools)
    index = "\n".join(lines)
    return index if len(index) <= 2 * MAX_INDEX_CHARS else index[: 2 * MAX_INDEX_CHARS].rpartition("\n")[0]
