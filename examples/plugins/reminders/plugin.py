"""A typed tool that saves reminders, and a job that delivers them. Neither minds a swap or a restart."""

import time
import uuid
from typing import Annotated

from plugbay_sdk import Command, Field, Job, Plugin, Tool
from plugbay_sdk.shapes import CommandResult


class Reminders(Plugin):
    @Tool()
    async def remind(self, text: str, minutes: Annotated[int, Field(ge=0, le=99_999)], stream_id: str) -> str:
        """Remind this chat of something later.

        Args:
            text: What to say then.
            minutes: How long from now.
        """
        # The keys sort by time, so that delivery can stop at the first one that is not due.
        key = f"{int(time.time()) + minutes * 60:012}/{uuid.uuid4().hex}"
        await self.ctx.store.set(key, {"text": text, "stream_id": stream_id})
        return f"I will remind you in {minutes} min."

    @Command("remind", pattern=r"^/remind (?P<minutes>\d{1,5}) (?P<text>.+)")
    async def remind_by_command(self, stream_id: str, matched_groups: dict[str, str]) -> CommandResult:
        """Set a reminder, as in /remind 5 tea."""
        reply = await self.remind(matched_groups["text"], int(matched_groups["minutes"]), stream_id)
        await self.ctx.send.text(reply, stream_id)
        return True, reply, True

    @Job(every="20s")
    async def deliver(self) -> None:
        """Send the reminders that are due."""
        for key in await self.ctx.store.keys():
            if int(key.partition("/")[0]) > time.time():
                return
            reminder = await self.ctx.store.get(key)
            if await self.ctx.send.text(f"Reminder: {reminder['text']}", reminder["stream_id"]):
                await self.ctx.store.delete(key)


def create_plugin() -> Reminders:
    return Reminders()
