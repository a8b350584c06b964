"""Reading a user's own scans and labels as cases for training and evaluation."""

from typing import TYPE_CHECKING, Any

from dicom_node.datasets.problems import DatasetError

if TYPE_CHECKING:
    from dicom_node.datasets.cases import find_cases

__all__ = ["DatasetError", "find_cases"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `spinecad analyze` can list its inputs without SimpleITK and SciPy.
    if name != "find_cases":
        raise AttributeError(name)
    from dicom_node.datasets.cases import find_cases

    return find_cases
