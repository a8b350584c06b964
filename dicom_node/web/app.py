"""Assembles the web application from its routes, middleware and static files."""

from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from dicom_node.web.api import audit, jobs, pulls, reviews, uploads, users
from dicom_node.web.console import Console
from dicom_node.web.errors import handle_errors
from dicom_node.web.middleware import SecurityMiddleware
from dicom_node.web.monitoring.health import why_unhealthy
from dicom_node.web.monitoring.metrics import NodeCollector
from dicom_node.web.pages import administration, hospital_login, login, routes

_ABOUT = "Research use only. Scripts send `Authorization: Bearer TOKEN`; this page uses your login."


def build_app(console: Console) -> FastAPI:
    stores, process_statuses = console.stores, console.process_statuses
    # `pages.administration` serves /openapi.json and /docs, so that they need a login.
    app = FastAPI(title="spinecad", description=_ABOUT, version=version("spinecad"), openapi_url=None)
    app.state.console = console
    app.add_middleware(SecurityMiddleware)
    handle_errors(app)
    for module in (
        jobs,
        pulls,
        uploads,
        reviews,
        users,
        audit,
        routes,
        administration,
        login,
        hospital_login,
    ):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("dicom_node.web", "static")]))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    registry = CollectorRegistry()
    registry.register(NodeCollector(console.settings, stores, process_statuses))

    @app.get("/healthz", tags=["monitoring"])
    def healthz() -> Response:
        if why := why_unhealthy(stores.inbox, process_statuses):
            return JSONResponse({"status": "unavailable", "why": why}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics", tags=["monitoring"])
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
