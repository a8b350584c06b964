"""Recording a sign-off, from which a worker makes the verified result."""

import time

from sqlalchemy import Connection, Row

from dicom_node.results.document.marks import Marks, Verdict
from dicom_node.review.errors import ReviewError
from dicom_node.review.state import Review
from storage.records import instances, reviews

_SCANNER_TAGS = ("Manufacturer", "ManufacturerModelName", "StationName")


def check_and_sign(connection: Connection, review: Review, reader: str, organisation: str) -> str:
    """Sign the stored draft, which must be the review's marks. Returns a summary of what was signed."""
    if review.is_signed:
        raise ReviewError(f"{review.signed_by} has already signed this off")
    if undecided := review.marks.undecided:
        raise ReviewError(f"these have no verdict yet: {', '.join(map(review.name, undecided))}")
    refuse_repeats(review, review.marks, [mark.number for mark in review.marks.judged(Verdict.ACCEPTED)])
    images = [
        image
        for each in review.series
        for image in instances.get_instances(connection, each.job_input.instance_ids)
    ]
    if any(image.lost for image in images):
        raise ReviewError(
            "stored images are missing or damaged, so no signed result can be made: send the study again"
        )
    tally = review.marks.tally()
    reviews.sign(
        connection,
        review.result,
        reader=reader,
        organisation=organisation,
        scanner=_scanner(images),
        month=time.strftime("%Y-%m"),
        tally=tally,
    )
    summary = f"{tally.accepted} of {tally.reported} accepted, {tally.raised + tally.added} added"
    if diffuse := len(review.document.findings.diffuse_lesions):
        kept = len(review.marks.standing.findings.diffuse_lesions)
        summary += f"; diffuse sclerosis accepted in {kept} of {diffuse} vertebrae"
    return summary


def refuse_repeats(review: Review, marks: Marks, numbers: list[int]) -> None:
    """Raise if one of these marks is accepted, and so is another outline of the same lesion."""
    for mark in map(marks.mark, numbers):
        if other := marks.counted_twice(mark):
            raise ReviewError(
                f"{review.name(mark)} and {review.name(other)} outline the same bone, "
                "so only one of them can be accepted"
            )


def _scanner(images: list[Row]) -> str:
    tags = images[0].header.get("tags", {}) if images else {}
    return " ".join(filter(None, map(tags.get, _SCANNER_TAGS)))[:200] or "not named"
