"""Comparisons made by hand, with a prior that lay elsewhere on the table."""

from dataclasses import replace

from dicom_node.results.document.composing import compose, issue, sign
from dicom_node.results.document.marks import Marks, Verdict
from dicom_node.results.document.prior import Prior, PriorLesion
from dicom_node.results.document.prior_spine import PriorSpine
from dicom_node.results.document.result_document import SeriesFindings, SignOff
from pipeline.findings import Change, ChangeKind, Comparison, Findings, Place, Registration, ResolvedLesion
from pipeline.imaging.volume import Volume

MOVED_MM = (7.0, -11.0, 300.0)
REGISTRATION = Registration(0, ((1, 0, 0), (0, 1, 0), (0, 0, 1)), MOVED_MM)
PRIOR_UID, PRIOR_DATE = "1.2.840.99.1", "20260301"
RESOLVED_ML = 0.6
_SHARE_THEN = {"new": 0, "larger": 0.5, "smaller": 2, "unchanged": 1}


def compared_document(scan, findings, changes="", *, then_hu=None, resolved=(), unseen=(), left_out=()):
    """`changes` has a kind for each lesion; with "!" it was rejected before.

    The prior numbered those that it had from the feet up. Then come its lesions in the vertebrae `resolved`,
    and those in the vertebrae `unseen`, which were not compared. Nor were the vertebrae `left_out`.
    """
    lesions, places = [], []
    for lesion, word in reversed(list(zip(findings.lesions, changes.split(), strict=True))):
        kind = ChangeKind(word.removesuffix("!"))
        change = Change(kind, reason="outside the prior scan")
        if kind in _SHARE_THEN:
            was_reported = kind != "new" and "!" not in word
            places += [lesion.place] * was_reported
            then_ml, number = _SHARE_THEN[kind] * lesion.measurements.volume_ml, len(places) * was_reported
            change = Change(kind, then_ml, number or None, REGISTRATION, rejected_before="!" in word)
        lesions.append(replace(lesion, change=change))
    gone = []
    for at in (*resolved, *unseen):
        vertebra = findings.vertebrae[at]
        places.append(Place(vertebra.level, vertebra.region, "right", "body", "body"))
        if at in resolved:
            gone.append(
                ResolvedLesion(len(places), RESOLVED_ML, vertebra.centre_lps_mm, places[-1], REGISTRATION)
            )
    registrations = tuple(None if at in left_out else REGISTRATION for at in range(len(findings.vertebrae)))
    findings = replace(
        findings,
        lesions=tuple(lesions),
        comparison=Comparison(registrations=registrations, resolved=tuple(gone)),
    )

    geometry = scan.volume.geometry
    moved = replace(geometry, positions_lps_mm=geometry.positions_lps_mm + MOVED_MM)
    then = Volume(scan.volume.hu if then_hu is None else then_hu, moved)
    _, rows, columns = then.hu.shape
    canal = moved.to_lps([(z, rows / 2, columns / 2) for z in (0, len(then.hu) - 1)]).tolist()
    prior = Prior(
        PRIOR_UID,
        PRIOR_DATE,
        {number: PriorLesion(f"2.25.{number}", place, 0, MOVED_MM) for number, place in enumerate(places, 1)},
        (PriorSpine.cut(then, Findings(0.5, "test-1", canal_lps_mm=canal)),),
        volumes_ml=[[] for _ in findings.vertebrae],
    )
    return issue(replace(compose([SeriesFindings.of(scan.source, findings)], scan.source), prior=prior))


def signed(document, *, rejected=(), added=()):
    """With every reported lesion accepted but those of these numbers, and these added uncompared."""
    verdicts = {
        lesion.number: Verdict.REJECTED if lesion.number in rejected else Verdict.ACCEPTED
        for lesion in document.lesions
    }
    marks = Marks(document, (), verdicts)
    for lesion in added:
        marks, _ = marks.with_added(replace(lesion, change=Change(ChangeKind.NOT_COMPARED)))
    return issue(sign(document, marks.encode(), SignOff("Reader^Test", "Test")))
