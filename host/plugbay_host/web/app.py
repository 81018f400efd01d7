"""Puts the routes, the guard and the error handlers together."""

import time
from importlib.metadata import version

import anyio
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from plugbay_host.host import Host
from plugbay_host.operations.series import Charts
from plugbay_host.web import (
    agent,
    artifacts,
    chat,
    config,
    details,
    errors,
    install,
    login,
    logs,
    markdown,
    metrics,
    overview,
    pages,
    permits,
    plugin_routes,
    plugins,
    traces,
    uploads,
    workflows,
)
from plugbay_host.web.auditing import AUDIT
from plugbay_host.web.console_files import serve_console
from plugbay_host.web.credentials import Credentials
from plugbay_host.web.guard import API_PREFIX, Guard
from plugbay_host.web.mcp_endpoint import McpEndpoint


def create_app(host: Host, credentials: Credentials, charts: Charts, closing: anyio.Event) -> FastAPI:
    """Setting `closing` ends the streams, which would otherwise hold up a shutdown."""
    app = FastAPI(
        title="Plugbay",
        version="1",
        openapi_url=f"{API_PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": errors.Failure, "description": "It was refused, or it failed."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.host = host
    app.state.credentials = credentials
    app.state.charts = charts
    app.state.closing = closing
    app.state.frames = pages.Frames()
    app.state.version = version("plugbay")
    app.state.started_at = time.time()
    # Only so that OpenAPI names the token. The guard is what checks it.
    bearer = Depends(HTTPBearer(auto_error=False))
    of_plugins = (details, config, traces, install, uploads, permits, pages, artifacts, plugins)
    for routes in (login, overview, markdown, *of_plugins, logs, chat, workflows, agent):
        app.include_router(routes.router, prefix=API_PREFIX, dependencies=[bearer, AUDIT])
    app.include_router(plugin_routes.router, prefix=API_PREFIX)
    app.include_router(pages.files)
    app.include_router(metrics.router, dependencies=[bearer])
    app.router.add_route("/mcp", McpEndpoint(), include_in_schema=False)  # type: ignore[arg-type]
    serve_console(app)
    errors.install_handlers(app)
    app.add_middleware(Guard, credentials=credentials)
    return app
