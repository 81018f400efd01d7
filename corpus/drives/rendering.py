"""HTML cards, drawn by Chromium and delivered as pictures."""

import base64
import struct

from onebot import Action

from drives.stage import Stage, expect, on_qq


def png_width(reply: Action) -> int:
    files = [each["data"]["file"] for each in reply.segments if each["type"] == "image"]
    assert files, f"no picture in {reply.text!r}"
    picture = base64.b64decode(files[0].removeprefix("base64://"))
    assert picture.startswith(b"\x89PNG")
    return int(struct.unpack(">I", picture[16:20])[0])


CARD = {"output.mode": "card", "output.card_scale": 1.5}


@on_qq("github.QlzqQlzq.sg-divination-plugin", CARD)
async def divination(stage: Stage) -> None:
    """the model's reading arrives as a card of its own width, at the scale that was set."""
    stage.model.default = "【此刻之势】Steady.\n【宜】Test.\n【慎】Haste."
    assert png_width(await stage.ask("/sg Will it work?", replies=2)) == 820 * 1.5
    expect(stage.prompt(0), "Will it work?")


@on_qq("deepseek-v4-pro.ongeki-prober")
async def ongeki(stage: Stage) -> None:
    """its help page arrives as a picture."""
    assert png_width(await stage.ask("/ongeki help")) > 300
