"""The real CT that some tests read. It lies beside the checkout, and is no part of the project."""

from pathlib import Path

import pytest

SHARED_CT = Path(__file__).resolve().parents[2] / "shared" / "ct"
needs_shared_ct = pytest.mark.skipif(not SHARED_CT.is_dir(), reason="no real CT in ../shared/ct")
