"""Reading DICOM and analysing it: `series` for one, `comparing` with a prior, `prior_folder` to find that."""

from dicom_node.analysis.series import analyse_series

__all__ = ["analyse_series"]
