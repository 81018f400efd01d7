"""A page in the console, the routes behind it, and a tool that leaves a file for the operator."""

import time
from typing import Any

from plugbay_sdk import Command, Page, Plugin, Route, Tool
from plugbay_sdk.shapes import CommandResult
from plugbay_sdk.web import HttpError, Request, Response


class Notes(Plugin):
    board = Page({"en": "Notes", "zh": "笔记"}, icon="icon.svg", pinned=True)

    @Command("note", pattern=r"^/note\s+(?P<text>.+)")
    async def note(self, stream_id: str, matched_groups: dict[str, str]) -> CommandResult:
        """Keep a note."""
        await self.keep(matched_groups["text"])
        await self.ctx.send.text("Noted.", stream_id)
        return True, "noted", True

    @Route("/notes")
    async def list_notes(self) -> list[dict[str, Any]]:
        """Every note, oldest first."""
        return [await self.ctx.store.get(key) for key in await self.ctx.store.keys("note:")]

    @Route("/notes", "POST")
    async def add_note(self, request: Request) -> Response:
        """Keep a note."""
        match request.json():
            case {"text": str(text)} if text.strip():
                return Response(await self.keep(text), status=201)
        raise HttpError(422, 'Send {"text": "..."}.')

    @Route("/notes/{note_id}", "DELETE")
    async def remove_note(self, note_id: str) -> None:
        """Forget a note."""
        if not await self.ctx.store.delete(f"note:{note_id}"):
            raise HttpError(404, "There is no such note.")

    @Tool()
    async def export_notes(self) -> dict[str, Any]:
        """Write every note to a Markdown file for the operator."""
        lines = [f"- {note['text']}\n" for note in await self.list_notes()]
        return await self.ctx.artifacts.save(time.strftime("notes-%Y-%m-%d.md"), "".join(lines))

    async def keep(self, text: str) -> dict[str, Any]:
        note = {"id": f"{await self.ctx.store.increment('last_id'):08}", "text": text.strip()}
        await self.ctx.store.set(f"note:{note['id']}", note)
        return note


def create_plugin() -> Notes:
    return Notes()
