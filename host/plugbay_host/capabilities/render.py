"""`ctx.render`: HTML to pictures."""

from functools import partial

import anyio

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.attachments import to_base64
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.renderer import Renderer
from plugbay_host.store.grants import GrantRecords
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.render import RenderHtml2png


def provide(capabilities: Capabilities, renderer: Renderer, grants: GrantRecords) -> None:
    @capabilities.provides(RenderHtml2png)
    async def html2png(call: RenderHtml2png, caller: Generation) -> Json:
        if call.allow_network and not grants.get(caller.plugin_id).network:
            call.allow_network = False
            caller.warn(
                "Its network is off, so its pages load nothing. "
                f"To turn it on: plugbay allow {caller.plugin_id} --network"
            )
        picture = await renderer.render(call, caller.plugin_id, partial(caller.log, "warning"))
        return {
            "image_base64": await anyio.to_thread.run_sync(to_base64, picture.png),
            "mime_type": "image/png",
            "width": picture.width,
            "height": picture.height,
            "render_ms": picture.milliseconds,
        }
