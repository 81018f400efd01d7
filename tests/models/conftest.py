import pytest

from model_server import ModelServer


@pytest.fixture
async def server():
    async with ModelServer() as running:
        yield running


@pytest.fixture
def ask(plugins):
    """`await ask(host, "llm.generate('hi')")` makes that call on `ctx` in the plugin `t.user`."""
    plugins.write(
        "t.user",
        """
        @Tool("ask")
        async def ask(self, code):
            return await eval(f"ctx.{code}", {"ctx": self.ctx})
        """,
    )
    return lambda host, code: host.call_tool("t.user", "ask", {"code": code})
