"""A gateway plugin whose chat platform is the test."""

import itertools
import json

from kit import eventually
from plugbay_host.chat.ids import chat_id

GROUP = chat_id("qq", "10001", None, "123456", None)

READY = 'await self.ctx.gateway.update_state("wire", ready=True, account_id="10001")'

GATEWAY = """
async def on_load(self):
    {on_load}

async def on_unload(self):
    {on_unload}
    await self.ctx.gateway.update_state("wire", ready=False)

@Tool("ctx")
async def use_context(self, name, args, kwargs, **_):
    proxy, method = name.split(".")
    return await getattr(getattr(self.ctx, proxy), method)(*args, **kwargs)

@MessageGateway("duplex", name="wire", platform="qq")
async def wire(self, message, route, metadata):
    with open(self.ctx.paths.data_dir / "sent", "a") as sent:
        print(json.dumps(message), file=sent)
    {on_send}
"""

ECHO = """
@Command("echo", pattern=r"^/echo (?P<words>.+)$")
async def echo(self, stream_id, matched_groups, **_):
    return await self.ctx.send.text(matched_groups["words"], stream_id), "", True
"""

_numbers = itertools.count()


def message(*segments, group="123456", user="42", **fields):
    return {
        "message_id": f"m{next(_numbers)}",
        "platform": "qq",
        "message_info": {
            "user_info": {"user_id": user, "user_nickname": f"User {user}"},
            "group_info": {"group_id": group, "group_name": "测试群"} if group else None,
        },
        "raw_message": [{"type": "text", "data": s} if isinstance(s, str) else s for s in segments],
        **fields,
    }


class Gateway:
    def __init__(self, plugins, plugin_id="test.gateway", **code):
        self.id = plugin_id
        self.host = None
        self._plugins = plugins
        self.write(**code)

    def write(self, on_load=READY, on_unload="pass", on_send="pass", more=""):
        body = GATEWAY.format(on_load=on_load, on_unload=on_unload, on_send=on_send) + more
        self._plugins.write(self.id, body, top="import json")

    async def ctx(self, name, *args, **kwargs):
        """Call `self.ctx.<name>` inside the plugin."""
        return await self.host.call_tool(self.id, "ctx", {"name": name, "args": args, "kwargs": kwargs})

    async def receive(self, received, **options):
        return await self.ctx("gateway.route_message", "wire", received, **options)

    async def say(self, *segments, **fields):
        return await self.receive(message(*segments, **fields))

    def sent(self):
        path = self._plugins.data(self.id) / "sent"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def texts(self):
        return [sent["processed_plain_text"] for sent in self.sent()]

    async def replies(self, count):
        await eventually(lambda: len(self.sent()) >= count)
        return self.texts()
