"""Addresses are classified without connecting. 127.0.0.2 is allowed, and stands in for the internet."""

import gzip
import socket
import struct
from functools import partial
from ipaddress import ip_address, ip_network

import anyio
import pytest
from aiohttp import web

from plugbay_host.public_http import FetchFailed, NotPublic, fetch_public, is_public

PRIVATE = """0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 192.0.0.192
    198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::127.0.0.1
    64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1"""
PUBLIC = "1.1.1.1 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101"

fetch = partial(fetch_public, also_allow=[ip_network("127.0.0.2")])


def test_only_addresses_on_the_internet_are_public():
    assert [text for text in f"{PRIVATE} {PUBLIC}".split() if is_public(ip_address(text))] == PUBLIC.split()


async def test_no_spelling_or_redirect_reaches_loopback(serve):
    reached = []

    async def inside(request):
        reached.append(request)
        return web.Response()

    async def redirect(request):
        raise web.HTTPFound(request.query["to"])

    port = (await serve(inside)).rpartition(":")[2]
    outside = await serve(redirect, "127.0.0.2")
    hosts = ("127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]", "127.0.0.2@127.0.0.1")
    for url in (*(f"http://{host}:{port}/" for host in hosts), f"ftp://127.0.0.1:{port}/"):
        for attempt in (url, f"{outside}/?to={url}"):
            with pytest.raises(NotPublic):
                await fetch(attempt)
    assert not reached


async def test_a_name_is_kept_in_the_request_and_credentials_stay_with_their_origin(serve):
    async def echo(request):
        if "to" in request.query:
            raise web.HTTPSeeOther(request.query["to"])
        return web.Response(text=f"{request.method} {request.host} {request.headers.get('Authorization')}")

    first, second = await serve(echo), (await serve(echo)).replace("127.0.0.1", "localhost")
    answer = await fetch_public(
        f"{first}/?to={second}",
        method="POST",
        body=b"x",
        headers={"Authorization": "secret"},
        also_allow=[ip_network("127.0.0.1"), ip_network("::1")],
    )
    assert answer.body.decode() == f"GET {second.removeprefix('http://')} None"


@pytest.mark.parametrize(
    ("path", "limits", "reason"),
    [
        ("/big", {"max_bytes": 999}, "over the limit"),
        ("/loop", {}, "redirects"),
        ("/", {"timeout": 0.05}, "within"),
    ],
)
async def test_size_redirects_and_time_are_bounded(serve, path, limits, reason):
    async def answer(request):
        if request.path == "/big":
            return web.Response(body=gzip.compress(bytes(1000)), headers={"Content-Encoding": "gzip"})
        if request.path == "/loop":
            raise web.HTTPFound("/loop")
        return await anyio.sleep_forever()

    with pytest.raises(FetchFailed, match=reason):
        await fetch(await serve(answer, "127.0.0.2") + path, **limits)


@pytest.mark.parametrize(
    ("method", "status", "arrives"),
    [("PUT", 301, "PUT x text/x"), ("DELETE", 302, "DELETE x text/x"), ("POST", 302, "GET  None")],
)
async def test_a_redirect_changes_the_method_only_where_a_browser_would(serve, method, status, arrives):
    async def answer(request):
        if request.path == "/old":
            return web.Response(status=status, headers={"Location": "/"})
        return web.Response(
            text=f"{request.method} {await request.text()} {request.headers.get('Content-Type')}"
        )

    url = await serve(answer, "127.0.0.2") + "/old"
    fetched = await fetch(url, method=method, body=b"x", headers={"Content-Type": "text/x"})
    assert fetched.body.decode() == arrives


async def test_a_failure_without_a_message_is_named(serve):
    async def reset(request):
        connection = request.transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.transport.abort()
        return web.Response()

    with pytest.raises(FetchFailed, match="cannot be fetched: ReadError"):
        await fetch(await serve(reset, "127.0.0.2"))
