"""The Structured Report, after TID 1500 "Measurement Report"."""

from collections.abc import Mapping, Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom import Sequence as ItemSequence
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_node.config.object_kinds import MANUFACTURER, SOP_CLASS_UIDS, ObjectKind
from dicom_node.results import wording
from dicom_node.results.dicom import concepts
from dicom_node.results.dicom.contours import lines_on, slices_of
from dicom_node.results.dicom.series import ALGORITHM, ResultSeries, device_uid
from dicom_node.results.document.findings_codec import score_of
from dicom_node.results.document.prior import Prior
from dicom_node.results.document.result_document import SignOff
from dicom_node.results.document.trend import volume_trend
from dicom_node.results.elements import item_of, joined, unvalidated_element
from dicom_node.results.result import Result
from dicom_node.results.source_images import SourceImages
from dicom_node.results.wording import algorithm_version, long_string
from dicom_node.results.wording.levels import VertebraRow
from pipeline.findings import Findings, Lesion, Outcome, Pattern
from pipeline.imaging.geometry import Floats
from pipeline.study.lesions import StudyLesion

_QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")


def build_report(result: Result, segmentations: Mapping[int, Dataset], name: str) -> Dataset:
    """Build the SR. A lesion refers to its segment, or carries its outlines if its series has no SEG."""
    # Both titles are in CID 7021. OHIF draws a report with the first on its images, and shows a black
    # viewport if there is nothing to draw; any other title it shows as text.
    title = codes.DCM.ImagingMeasurementReport if result.lesions else codes.DCM.OncologyMeasurementReport
    root = hd.sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    # Built item by item: highdicom's MeasurementReport needs a measurement group, and TID 1500 does not.
    content = [
        *hd.sr.LanguageOfContentItemAndDescendants(
            hd.sr.CodedConcept("en-US", "RFC5646", "English (United States)")
        ),
        *_observers(result),
        hd.sr.CodeContentItem(
            codes.DCM.ProcedureReported, codes.LN.CTUnspecifiedBodyRegion, "HAS CONCEPT MOD"
        ),
        _container(_QUALITATIVE_EVALUATIONS, _evaluations(result)),
    ]
    root.ContentSequence = ItemSequence(content)
    series, sign_off = ResultSeries(result, ObjectKind.SR), result.sign_off
    built = hd.sr.Comprehensive3DSR(
        evidence=[*evidence(result, series), *segmentations.values()],
        content=root,
        is_complete=True,
        is_final=sign_off is not None,
        is_verified=sign_off is not None,
        verifying_observer_name=_person_name(sign_off) if sign_off else None,
        verifying_organization=long_string(sign_off.organisation) if sign_off else None,
        previous_versions=_earlier_reports(result) or None,
        **series.next_arguments(name),
    )
    # Added afterwards because the constructor copies and searches its content, which doubles the cost.
    if result.lesions:
        built.ContentSequence.append(_imaging_measurements(result, segmentations))
    if rows := wording.vertebra_rows(result.findings):
        built.ContentSequence.append(_container(codes.DCM.Findings, list(map(_vertebra, rows))))
    if prior := result.document.prior:
        built.ContentSequence.append(_comparison(result, prior))
    if sign_off:
        built.VerifyingObserverSequence[0].VerificationDateTime = f"{result.document.created_at:%Y%m%d%H%M%S}"
    return series.finish(built)


def evidence(result: Result, series: ResultSeries) -> list[Dataset]:
    """Minimal datasets from which highdicom lists the source instances as evidence."""
    objects = []
    for images in result.images:
        placeholder = series.placeholder_source(images)
        for image in images.objects:
            uids = item_of(SOPClassUID=image.sop_class_uid, SOPInstanceUID=image.sop_instance_uid)
            objects.append(joined(placeholder, uids))
    return objects


def _earlier_reports(result: Result) -> list[Dataset]:
    """Minimal datasets from which highdicom lists the SRs that this one replaces."""
    return [
        item_of(
            SOPClassUID=SOP_CLASS_UIDS[ObjectKind.SR],
            StudyInstanceUID=study_uid,
            SeriesInstanceUID=series_uid,
            SOPInstanceUID=sop_uid,
        )
        for study_uid, series_uid, sop_uid in (result.revision.reports if result.revision else ())
    ]


def _observers(result: Result) -> list[Dataset]:
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        device_uid(result),
        name=ALGORITHM,
        manufacturer_name=MANUFACTURER,
        model_name=algorithm_version(result),
    )
    items = list(hd.sr.ObserverContext(codes.DCM.Device, device))
    if result.sign_off:
        person = hd.sr.PersonObserverIdentifyingAttributes(_person_name(result.sign_off))
        items += hd.sr.ObserverContext(codes.DCM.Person, person)
    return items


def _person_name(sign_off: SignOff) -> str:
    name = long_string(sign_off.reader + "^")
    return name.removesuffix("^") if name.count("^") > 1 else name


def _container(name: Code, items: Sequence[Dataset]) -> hd.sr.ContainerContentItem:
    container = hd.sr.ContainerContentItem(name, is_content_continuous=False, relationship_type="CONTAINS")
    container.ContentSequence = ItemSequence(items)
    return container


def _text(name: Code, text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(name, text, "CONTAINS")


def _evaluations(result: Result) -> list[Dataset]:
    findings = result.findings
    items: list[Dataset] = [
        _text(codes.DCM.Summary, wording.headline(result)),
        hd.sr.CodeContentItem(codes.DCM.CADProcessingAndFindingsSummary, _outcome(findings), "CONTAINS"),
        _text(codes.DCM.Impression, wording.report_text(result).replace("\n", "\r\n")),
        *(_text(codes.DCM.Finding, wording.lesion_sentence(result, lesion)) for lesion in result.lesions),
    ]
    if findings.pattern:
        items.insert(2, _pattern(findings.pattern))
    if findings.not_examined:
        items.append(_text(codes.DCM.Comment, wording.not_examined(result)))
    if change := wording.change_summary(result.document) or wording.not_compared_notice(result.document):
        items.insert(1, _text(codes.DCM.ComparisonToPreviousStudies, wording.capitalised(change)))
    return items


def _pattern(pattern: Pattern) -> hd.sr.CodeContentItem:
    return hd.sr.CodeContentItem(codes.DCM.DistributionDescriptor, concepts.PATTERNS[pattern], "CONTAINS")


def _outcome(findings: Findings) -> Code:
    """The code from CID 6047. What was not seen counts as a failure, so that no program takes it as clear."""
    if findings.outcome is Outcome.NOT_ANALYSED:
        return codes.DCM.NoAlgorithmsSucceededWithoutFindings
    if findings.not_examined or findings.missing_images:
        if findings.lesions:
            return codes.DCM.NotAllAlgorithmsSucceededWithFindings
        return codes.DCM.NotAllAlgorithmsSucceededWithoutFindings
    if findings.lesions:
        return codes.DCM.AllAlgorithmsSucceededWithFindings
    return codes.DCM.AllAlgorithmsSucceededWithoutFindings


def _imaging_measurements(result: Result, segmentations: Mapping[int, Dataset]) -> hd.sr.ContainerContentItem:
    threshold, boxed = (
        f"threshold {result.findings.threshold:.3g}",
        {each.number for each in result.key_lesions},
    )
    items = list(hd.sr.AlgorithmIdentification(ALGORITHM, algorithm_version(result), [threshold]))
    for lesion in result.lesions:
        # OHIF shows nothing of a report that has only volumetric groups.
        if lesion.number in boxed:
            box = _box(result.images_of(lesion), lesion)
            items.append(_planar_group(result, lesion, codes.SCT.BoundedBy, box))
        # PixelMed's validator holds every group to TID 1410 when a report has exactly one image region.
        if boxed == {lesion.number}:
            outline = max(lines_on(lesion, lesion.measurements.key_slice), key=len)
            items.append(_planar_group(result, lesion, codes.DCM.Outline, outline))
        items.append(_volumetric_group(result, lesion, segmentations.get(lesion.series_index)))
    return _container(codes.DCM.ImagingMeasurements, items)


def _tracking(result: Result, lesion: StudyLesion) -> hd.sr.TrackingIdentifier:
    return hd.sr.TrackingIdentifier(result.tracking_uid(lesion), wording.lesion_name(lesion))


def _planar_group(result: Result, lesion: StudyLesion, purpose: Code, points: Floats) -> Dataset:
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        _tracking(result, lesion),
        referenced_region=_region(result.images_of(lesion), lesion.measurements.key_slice, points),
        geometric_purpose=purpose,
        finding_type=concepts.FINDING,
        finding_sites=[_site(lesion)],
    )[0]


def _volumetric_group(result: Result, lesion: StudyLesion, segmentation: Dataset | None) -> Dataset:
    segment = regions = None
    if segmentation:
        segment = hd.sr.ReferencedSegment(
            segmentation.SOPClassUID,
            segmentation.SOPInstanceUID,
            1 + [each.number for each in result.lesions_on(lesion.series_index)].index(lesion.number),
            source_series=hd.sr.SourceSeriesForSegmentation(result.images_of(lesion).series_uid),
        )
    else:
        regions = [
            _region(result.images_of(lesion), z, line)
            for z in slices_of(lesion.outline)
            for line in lines_on(lesion, z)
        ]
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        _tracking(result, lesion),
        referenced_segment=segment,
        referenced_regions=regions,
        finding_category=concepts.CATEGORY,
        finding_type=concepts.FINDING,
        finding_sites=[_site(lesion)]
        + [hd.sr.FindingSite(concepts.part(lesion.place))] * (not lesion.is_whole_vertebra),
        measurements=_measurements(lesion),
    )[0]
    if lesion.diffuse:
        group.ContentSequence.append(_pattern("diffuse"))
    if change := lesion.change:
        group.ContentSequence.append(_change(concepts.CHANGES[change.kind]))
        group.ContentSequence.append(
            _text(codes.DCM.DescriptionOfChange, wording.lesion_change(result.document, lesion) or "")
        )
    for remark in wording.remarks(lesion):
        group.ContentSequence.append(_text(codes.DCM.Comment, remark.of_one.removeprefix("is ").capitalize()))
    return group


def _change(code: Code) -> hd.sr.CodeContentItem:
    return hd.sr.CodeContentItem(codes.DCM.QualitativeDifference, code, "CONTAINS")


def _comparison(result: Result, prior: Prior) -> hd.sr.ContainerContentItem:
    """The prior study, the total volume in each scan, and the lesions that are gone."""
    study = hd.sr.UIDRefContentItem(codes.DCM.StudyInstanceUID, "2.25.1", "CONTAINS")
    study.add(
        unvalidated_element("UID", prior.study_uid)
    )  # highdicom refuses the invalid UIDs of real headers.
    items: list[Dataset] = [study, *_study_date(prior.study_date)]
    for total in volume_trend(result.document):
        volume = _volume(total.volume_ml, codes.SCT.Total)
        items.append(_container(concepts.TIME_POINT, [*_study_date(total.study_date), *volume]))
    for gone in wording.resolved_lesions(result.findings):
        uid = prior.lesions[gone.prior_number].tracking_uid
        about = [
            *hd.sr.TrackingIdentifier(uid, f"Earlier lesion {gone.prior_number}"),
            hd.sr.FindingSite(concepts.vertebra(gone.place), concepts.laterality(gone.place)),
            _change(concepts.RESOLVED),
            *_volume(gone.prior_volume_ml),
        ]
        items.append(_container(codes.DCM.PreviousFinding, about))
    return _container(codes.DCM.ComparisonToPreviousStudies, items)


def _study_date(date: str) -> list[Dataset]:
    return [hd.sr.DateContentItem(codes.DCM.StudyDate, date, "CONTAINS")] if date else []


def _volume(volume_ml: float, derivation: Code | None = None) -> hd.sr.Measurement:
    unit = codes.UCUM.CubicCentimeter
    return hd.sr.Measurement(codes.SCT.Volume, round(float(volume_ml), 4), unit, derivation=derivation)


def _vertebra(row: VertebraRow) -> hd.sr.ContainerContentItem:
    """A line of the table of vertebrae. It is no Measurement Group, since readers take those for lesions."""
    vertebra, units = row.vertebra, codes.UCUM
    items: list[Dataset] = [hd.sr.FindingSite(concepts.vertebra(vertebra))]
    if vertebra.marrow_hu is not None:
        mean = codes.DCM.MeanAttenuationCoefficient, round(vertebra.marrow_hu, 1), units.HounsfieldUnit
        items += hd.sr.Measurement(*mean, finding_sites=[hd.sr.FindingSite(codes.SCT.BoneMarrow)])
    items += hd.sr.Measurement(concepts.SHARE_INVOLVED, round(row.involved_percent, 1), units.Percent)
    return _container(codes.SCT.Vertebra, items)


def _site(lesion: Lesion) -> hd.sr.FindingSite:
    if lesion.is_whole_vertebra:
        return hd.sr.FindingSite(concepts.vertebra(lesion.place))
    side = concepts.laterality(lesion.place)
    return hd.sr.FindingSite(concepts.vertebra(lesion.place), side, None if side else codes.SCT.Midline)


def _measurements(lesion: Lesion) -> list[hd.sr.Measurement]:
    measured, units = lesion.measurements, codes.UCUM
    score = score_of(lesion) if wording.has_probability(lesion) else None
    sizes = [
        (codes.SCT.LongAxis, measured.long_axis_mm, 1, units.Millimeter),
        (codes.SCT.ShortAxis, measured.short_axis_mm, 1, units.Millimeter),
        (codes.DCM.Height, measured.craniocaudal_mm, 1, units.Millimeter),
    ]
    bone = [
        (codes.SCT.Volume, measured.volume_ml, 4, units.CubicCentimeter),
        (codes.DCM.MeanAttenuationCoefficient, measured.mean_hu, 1, units.HounsfieldUnit),
        (codes.DCM.MaximumAttenuationCoefficient, measured.max_hu, 1, units.HounsfieldUnit),
    ]
    certainty = (codes.DCM.CertaintyOfFinding, score and 100 * score, 1, units.Percent)
    if lesion.change and (prior_ml := lesion.change.prior_volume_ml) is not None:
        bone.append(
            (codes.SCT.FindingOfDifferenceInSize, measured.volume_ml - prior_ml, 4, units.CubicCentimeter)
        )
    # A diffuse lesion's diameters are only its vertebra's.
    return [
        hd.sr.Measurement(name, round(float(value), digits), unit)
        for name, value, digits, unit in (bone if lesion.diffuse else [*sizes, *bone, certainty])
        if value is not None
    ]


def _box(images: SourceImages, lesion: Lesion) -> Floats:
    """A closed box around the lesion on its key slice, with a margin so as not to hide its edge."""
    points = np.concatenate(lines_on(lesion, lesion.measurements.key_slice))
    left, top = np.maximum(points.min(axis=0) - 2, 0)
    right, bottom = np.minimum(points.max(axis=0) + 2, images.volume.hu.shape[:0:-1])
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])


def _region(images: SourceImages, z: int, points: Floats) -> hd.sr.ImageRegion:
    image = images[z]
    frames = None if image.frame_number is None else [image.frame_number]
    source = hd.sr.SourceImageForRegion(image.sop_class_uid, image.sop_instance_uid, frames)
    return hd.sr.ImageRegion("POLYLINE", points, source)
