import pytest

from dicom_node.config.settings import Settings
from dicom_node.runtime.stores import open_stores
from tests.storage.empty_database import create_tables


@pytest.fixture
def stores(tmp_path):
    """The data folder that `receiving(tmp_path)` uses."""
    stores = open_stores(Settings(data=tmp_path / "data", limits={"min_free_gb": 0}))
    create_tables(stores.database)
    yield stores
    stores.database.close()
