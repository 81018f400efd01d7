"""The model and the market that `wide.py` asks. It answers at once, and prints its address."""

import json
import socket

from aiohttp import web

EMBEDDING = json.dumps([number / 1021 for number in range(1024)])
MARKET = [
    {
        "id": f"bench.listed{number}",
        "repositoryUrl": f"https://example.com/{number}",
        "manifest": {"name": f"Plugin {number}", "version": "1.0.0", "description": "Rolls dice. " * 10},
    }
    for number in range(1000)
]
ANSWERS = {
    "/v1/chat/completions": {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]},
    "/v1/audio/transcriptions": {"text": "Hello."},
    "/plugins.json": MARKET,
    "/plugin_details.json": [],
}


async def answer(request):
    body = await request.read()
    if request.path != "/v1/embeddings":
        return web.json_response(ANSWERS[request.path])
    rows = (f'{{"index": {at}, "embedding": {EMBEDDING}}}' for at in range(len(json.loads(body)["input"])))
    return web.json_response(text=f'{{"data": [{", ".join(rows)}]}}')


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 26)
    app.router.add_route("*", "/{path:.*}", answer)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
