import pytest

from plugbay_sdk.errors import CallFailed

MANY = """
@Tool("many")
async def many(self, count, **_):
    return {"before": bytes(200_000), "values": [[1, 2]] * count}
"""


async def test_a_result_of_too_many_values_fails_its_call_and_spares_the_runner(plugins, start):
    plugins.write("many", MANY)
    host = await start()
    pid = host.status()["many"].pid
    for _ in range(2):  # A large message that follows another is packed in parts.
        with pytest.raises(CallFailed, match=r"E_TOO_LARGE.*too many values"):
            await host.call_tool("many", "many", {"count": 200_000})
        assert len((await host.call_tool("many", "many", {"count": 50_000}))["values"]) == 50_000
    assert host.status()["many"].pid == pid
