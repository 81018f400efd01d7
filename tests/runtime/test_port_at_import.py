import pytest

from kit import free_port
from plugbay_host.errors import ReloadFailed


async def test_a_port_bound_at_import_is_named_as_what_stops_a_reload(plugins, start):
    plugins.write("web", top=f"import socket\nSERVER = socket.create_server(('127.0.0.1', {free_port()}))")
    host = await start()
    with pytest.raises(ReloadFailed, match="Bind the port in on_load, or else disable"):
        await host.reload("web")
    await host.disable("web")
    assert (await host.enable("web")).state == "serving"
