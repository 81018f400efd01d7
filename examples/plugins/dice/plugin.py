"""Offers an API to other plugins. `dice_game` calls it."""

import random

from plugbay_sdk import API, Plugin


class Dice(Plugin):
    @API("roll", description="Roll some dice and return each one's face", public=True)
    async def roll(self, count: int, sides: int) -> list[int]:
        if not (1 <= count <= 20 and sides >= 2):
            raise ValueError("Roll 1 to 20 dice with at least 2 sides.")
        return [random.randint(1, sides) for _ in range(count)]


def create_plugin() -> Dice:
    return Dice()
