from contextlib import ExitStack

import pytest

from tests.dicom_node.service.maintenance.site import Site


@pytest.fixture
def new_site(request, tmp_path):
    """Makes a node's data, in a folder or else on PostgreSQL and S3."""

    def make(name="node", *, on_servers=False):
        settings = {}
        if on_servers:
            settings["database"] = request.getfixturevalue("postgresql").new_database()
            settings["s3"] = request.getfixturevalue("seaweed").settings_in(f"{tmp_path.name}-{name}")
        site = Site(tmp_path / name, **settings)
        stack.callback(site.database.close)
        return site

    with ExitStack() as stack:
        yield make


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(params=[False, True], ids=["folder", "postgresql and s3"])
def either_site(request, new_site):
    return new_site(on_servers=request.param)
