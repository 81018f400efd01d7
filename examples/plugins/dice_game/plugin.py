"""Calls the API of `dice`, which runs in another process and can be swapped on its own."""

from plugbay_sdk import Command, Plugin
from plugbay_sdk.shapes import CommandResult


class DiceGame(Plugin):
    def __init__(self) -> None:
        # By chat. Not worth storing, but a reload in the middle of a game should not lose it.
        self.last_dice: dict[str, list[int]] = {}

    async def on_handover(self) -> dict[str, list[int]]:
        return self.last_dice

    async def on_takeover(self, state: dict[str, list[int]]) -> None:
        self.last_dice = state

    async def on_self_check(self) -> bool:
        """A version that cannot roll is never published."""
        return await self.ctx.api.call("examples.dice.roll", count=1, sides=2) in ([1], [2])

    @Command("roll", pattern=r"^/roll(?: (?P<count>\d{1,4})d(?P<sides>\d{1,4}))?\s*$")
    async def roll(self, stream_id: str, matched_groups: dict[str, str]) -> CommandResult:
        """Roll dice, as in /roll 3d6. Without any, roll the same again."""
        if matched_groups["count"]:
            self.last_dice[stream_id] = [int(matched_groups["count"]), int(matched_groups["sides"])]
        count, sides = self.last_dice.get(stream_id, [2, 6])
        match await self.ctx.api.call("examples.dice.roll", count=count, sides=sides):
            case {"success": False, "error": error}:
                reply = f"No dice: {error}"
            case faces:
                reply = f"{' + '.join(map(str, faces))} = {sum(faces)}"
        await self.ctx.send.text(reply, stream_id)
        return True, reply, True


def create_plugin() -> DiceGame:
    return DiceGame()
