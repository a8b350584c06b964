"""The routes of the web port."""

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from dicom_node.service.stores import Stores
from dicom_node.service.vitals import Vitals
from dicom_node.web.health import why_unhealthy
from dicom_node.web.metrics import NodeCollector


def build_app(stores: Stores, board: list[Vitals]) -> FastAPI:
    app = FastAPI(title="spinecad", openapi_url=None)
    registry = CollectorRegistry()
    registry.register(NodeCollector(stores, board))

    @app.get("/healthz")
    def healthz() -> Response:
        if why := why_unhealthy(stores.inbox, board):
            return JSONResponse({"status": "unavailable", "why": why}, 503)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app
