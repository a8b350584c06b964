import pytest
from fastapi.testclient import TestClient

from dicom_node.config.settings import Settings
from dicom_node.runtime.shared_status import ProcessStatus
from dicom_node.runtime.stores import open_stores
from dicom_node.web.app import build_app
from dicom_node.web.auth.account_rules import hash_password
from dicom_node.web.console import Console
from storage.states import Role
from tests.console import PASSWORD, add_user
from tests.storage.empty_database import create_tables


@pytest.fixture(scope="session")
def password_hash():
    return hash_password(PASSWORD)


@pytest.fixture
def console(tmp_path):
    web = {"upload_gb": 0.001, "upload_files": 20}
    settings = Settings(data=tmp_path / "data", limits={"min_free_gb": 0}, web=web)
    stores = open_stores(settings)
    create_tables(stores.database)
    console = Console(settings, stores, [ProcessStatus(serving=True)])
    yield console
    console.reviews.close()
    stores.database.close()


@pytest.fixture
def anonymous(console):
    return TestClient(build_app(console), follow_redirects=False)


@pytest.fixture
def reader(console, anonymous, password_hash):
    return TestClient(
        anonymous.app, headers=add_user(console.database, "reader1", password_hash=password_hash)
    )


@pytest.fixture
def administrator(console, anonymous, password_hash):
    headers = add_user(console.database, "admin1", Role.ADMINISTRATOR, password_hash=password_hash)
    return TestClient(anonymous.app, headers=headers)
