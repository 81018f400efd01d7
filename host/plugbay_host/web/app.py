"""Puts the routes, the guard and the error handlers together."""

import anyio
from fastapi import FastAPI

from plugbay_host.host import Host
from plugbay_host.web import agent, chat, errors, install, logs, plugins, uploads
from plugbay_host.web.guard import API_PREFIX, Guard


def create_app(host: Host, token: str, closing: anyio.Event) -> FastAPI:
    """Setting `closing` ends the streams, which would otherwise hold up a shutdown."""
    app = FastAPI(
        title="Plugbay", version="1", openapi_url=f"{API_PREFIX}/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.host = host
    app.state.closing = closing
    for routes in (install, uploads, plugins, logs, chat, agent):
        app.include_router(routes.router, prefix=API_PREFIX)
    errors.install_handlers(app)
    app.add_middleware(Guard, token=token)
    return app
