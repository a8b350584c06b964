"""Reading DICOM and analysing it: `series` for one, `comparing` with a prior, `folder` for a whole folder."""

from dicom_node.analysis.series import analyse_series

__all__ = ["analyse_series"]
