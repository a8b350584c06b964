"""Arrays in, findings out: the cascade of Roth et al. (2014), and its simulation, training and evaluation."""

from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import SimpleITK as sitk

    from pipeline.findings import Findings


def analyze(
    image: "sitk.Image",
    *,
    prior: "sitk.Image | None" = None,
    model: Path | str | None = None,
    threshold: float | None = None,
    age_years: float | None = None,
    tube_kv: float | None = None,
) -> "Findings":
    """Find sclerotic spine lesions in a 3D CT image in HU.

    With `prior`, an earlier CT of the patient, each lesion has a `change`, unless `comparison.refusal` says
    why not. Only the bones can show here that the two are of one person.
    `model` is a model's folder (default: the shipped one); `threshold` replaces its operating point.
    `age_years` and `tube_kv` help to tell diffuse sclerosis from dense normal marrow.
    """
    for given in (image, prior):
        if isinstance(given, str | PathLike):
            raise TypeError(
                f"analyze takes a SimpleITK image, not a path: pass sitk.ReadImage({fspath(given)!r}), "
                "or for a folder or DICOM run `spinecad analyze PATH --out DIR`"
            )
    # Imported here so that a process which only receives images never loads torch.
    from pipeline.cascade import find_lesions
    from pipeline.comparison import AnalysedScan, compare
    from pipeline.imaging.simpleitk import volume_from_image
    from pipeline.model import load_model
    from pipeline.scan_facts import ScanFacts

    loaded, facts = load_model(model), ScanFacts(age_years, tube_kv)

    def analysed(each: "sitk.Image") -> AnalysedScan:
        volume = volume_from_image(each)
        return AnalysedScan(volume, find_lesions(volume, loaded, threshold=threshold, facts=facts))

    scan = analysed(image)
    return scan.findings if prior is None else compare(scan, [analysed(prior)])
