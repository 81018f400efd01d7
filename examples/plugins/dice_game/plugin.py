"""Calls the API of `dice`, which runs in another process and can be swapped on its own."""

from typing import Any

from plugbay_sdk import Command, Plugin


class DiceGame(Plugin):
    async def on_load(self) -> None:
        pass

    async def on_unload(self) -> None:
        pass

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        pass

    @Command(
        "roll",
        description="Roll dice, as in /roll 3d6",
        pattern=r"^/roll(?: (?P<count>\d{1,4})d(?P<sides>\d{1,4}))?\s*$",
    )
    async def roll(
        self, stream_id: str, matched_groups: dict[str, str | None], **_: Any
    ) -> tuple[bool, str, bool]:
        count, sides = int(matched_groups["count"] or 2), int(matched_groups["sides"] or 6)
        match await self.ctx.api.call("examples.dice.roll", count=count, sides=sides):
            case {"success": False, "error": error}:
                reply = f"No dice: {error}"
            case faces:
                reply = f"{' + '.join(map(str, faces))} = {sum(faces)}"
        await self.ctx.send.text(reply, stream_id)
        return True, reply, True


def create_plugin() -> DiceGame:
    return DiceGame()
