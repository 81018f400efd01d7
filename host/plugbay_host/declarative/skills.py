"""The agent sees each skill's name and description, and reads the rest when it needs it."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, Final

from plugbay_host.agent.prompts import Prompts, Scene
from plugbay_host.declarative.acting import ask, component
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.skills import SKILL_NAME, Skill
from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.routing.tools import Requester, Tools
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.wording import suggest

# With its notes, a page fits what the agent keeps of a tool's result.
PAGE_CHARS: Final = 6500
MAX_FILES_CHARS: Final = 1000
MAX_LISTING_CHARS: Final = 6000

_USE_LISTED: Final = "Use a name that was listed."
_READ: Final = "read_skill"
_READ_SCHEMA: Final = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "The skill."},
        "file": {"type": "string", "description": "One of its other files, in place of its instructions."},
        "page": {"type": "integer", "minimum": 1, "description": "For a text of several pages."},
    },
    "required": ["name"],
}
_LIST_SCHEMA: Final = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "Keywords. Without any, all are listed."}},
}


class Skills:
    def __init__(self, catalog: Catalog, tools: Tools, prompts: Prompts) -> None:
        self._catalog = catalog
        self._tools = tools
        self._by_name = Derived(catalog, self._index)
        self._listing = Derived(catalog, lambda: _listing(self._by_name.get()))
        prompts.sections["skills"] = self._section
        tools.add(
            _READ,
            "Read a skill: instructions for one kind of task.",
            _READ_SCHEMA,
            self._read,
            usable=lambda _: bool(self._by_name.get()),
        )
        tools.add(
            "list_skills",
            "Find skills by what they are for.",
            _LIST_SCHEMA,
            self._list,
            usable=lambda _: self._listing.get()[1] > 0,
        )

    def components(self, generation: Generation, skills: list[Skill]) -> Iterator[Component]:
        for skill in skills:
            yield component(
                generation, "SKILL", skill.name, partial(_page, skill), description=skill.description
            )

    def _index(self) -> dict[str, Component]:
        skills = self._catalog.of_type("SKILL")
        counts = Counter(each.name for each in skills)
        return {each.name if counts[each.name] == 1 else each.full_name: each for each in skills}

    async def _section(self, scene: Scene) -> str:
        listing, left_out = self._listing.get()
        if not listing or not (await self._tools.all())[_READ].is_open_to(scene.requester):
            return ""
        more = f"\n`list_skills` finds {left_out} more." if left_out else ""
        return f"Before a task that one of these skills is for, read it with `{_READ}`:\n{listing}{more}"

    async def _list(self, arguments: dict[str, Any], _: Requester) -> str:
        words = arguments.get("query", "")[:500].casefold().split()
        skills = self._by_name.get()

        def score(name: str) -> int:
            about = f"{name} {skills[name].metadata['description']}".casefold()
            return sum(word in about for word in words)

        best = {
            name: skills[name] for name in sorted(skills, key=score, reverse=True) if score(name) or not words
        }
        listing, left_out = _listing(best)
        return (
            f"{listing}\nAnd {left_out} more. Use keywords." if left_out else listing or "No skill matches."
        )

    async def _read(self, arguments: dict[str, Any], _: Requester) -> Any:
        skills, name = self._by_name.get(), arguments["name"]
        if name not in skills:
            raise PlugbayError(f"There is no skill {name[:100]!r}. {suggest(name, skills, _USE_LISTED)}")
        return await ask(skills[name], file=arguments.get("file"), page=int(arguments.get("page", 1)))


def _listing(skills: dict[str, Component]) -> tuple[str, int]:
    """As many as fit, and how many do not."""
    lines, room = [], MAX_LISTING_CHARS
    for name, skill in skills.items():
        line = f"- {name}: {skill.metadata['description']}"
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    return "\n".join(lines), len(skills) - len(lines)


async def _page(skill: Skill, asked: dict[str, Any]) -> str:
    name, page, notes = (asked["file"] or SKILL_NAME).removeprefix("./"), asked["page"], []
    if name == SKILL_NAME:
        text = skill.instructions
        if skill.files:
            notes.append(f"[Its other files: {', '.join(sorted(skill.files))[:MAX_FILES_CHARS]}]")
    elif name not in skill.files:
        raise PlugbayError(
            f"{skill.name} has no file {name[:200]!r}. {suggest(name, skill.files, _USE_LISTED)}"
        )
    else:
        try:
            text = skill.files[name].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise PlugbayError(f"{name} is not UTF-8 text, so it cannot be read.") from None
    pages = max(1, math.ceil(len(text) / PAGE_CHARS))
    if page > pages:
        raise PlugbayError(f"{name} ends at page {pages}.")
    if pages > 1:
        notes.append(f"[Page {page} of {pages}.]")
    return "\n\n".join((text[(page - 1) * PAGE_CHARS : page * PAGE_CHARS], *notes))
