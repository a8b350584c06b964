"""The real OHIF viewer, in Chromium, on an Orthanc's DICOMweb."""

import json
import os
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.peers.chromium import chromium
from tests.peers.network import is_private

DIST = Path(os.environ.get("OHIF_DIST", "/opt/ohif/package/dist"))
_CONFIG = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "name": "orthanc",
                **dict.fromkeys(["wadoUriRoot", "qidoRoot", "wadoRoot"], "/dicom-web"),
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}
# As packed, the first points at a public server and the second fetches a script from one.
_REPLACED = {"/app-config.js": f"window.config = {json.dumps(_CONFIG)}", "/init-service-worker.js": ""}
_SOFTWARE_WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]


class _Site(SimpleHTTPRequestHandler):
    """OHIF's files, with Orthanc's DICOMweb on the same origin."""

    def __init__(self, orthanc, *arguments):
        self.orthanc = orthanc
        with suppress(ConnectionError):  # The browser drops requests when it leaves a page.
            super().__init__(*arguments, directory=DIST)

    def do_GET(self):
        if self.path.startswith("/dicom-web/"):
            headers = {"Accept": self.headers["Accept"], "Connection": "close"}
            answer = self.orthanc.api.get(self.path, headers=headers)
            return self.answer(answer.status_code, answer.headers.get("Content-Type", ""), answer.content)
        if self.path in _REPLACED:
            return self.answer(200, "text/javascript", _REPLACED[self.path].encode())
        if self.path.startswith("/viewer"):
            self.path = "/index.html"
        return super().do_GET()

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def ohif(orthanc):
    """Yields a function that opens a dataset's series and returns the page. Use in `private_network()`."""
    if not (DIST / "index.html").exists():
        pytest.skip(f"OHIF is not in {DIST}: unpack `npm pack @ohif/app@3.13.2` and set OHIF_DIST")
    assert is_private()
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(_Site, orthanc)) as site,
        chromium(*_SOFTWARE_WEBGL) as browser,
    ):
        Thread(target=site.serve_forever, daemon=True).start()
        try:
            context = browser.new_context(viewport={"width": 1400, "height": 800}, service_workers="block")
            context.add_init_script("""localStorage.setItem("shownTours", '["basicViewerTour"]')""")
            context.set_default_timeout(180_000)
            page = context.new_page()

            def show(dataset):
                query = f"StudyInstanceUIDs={dataset.StudyInstanceUID}"
                query += f"&initialSeriesInstanceUID={dataset.SeriesInstanceUID}"
                page.goto(f"http://127.0.0.1:{site.server_port}/viewer?{query}")
                return page

            yield show
        finally:
            site.shutdown()
