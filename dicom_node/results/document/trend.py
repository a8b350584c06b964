"""The total volume of lesions over the same vertebrae, from scan to scan."""

from dataclasses import dataclass

from dicom_node.results.document.result_document import ResultDocument

MOST_SCANS = 5


@dataclass(frozen=True)
class TotalVolume:
    study_date: str
    volume_ml: float


def volume_trend(document: ResultDocument) -> list[TotalVolume]:
    """The total over the compared vertebrae in each scan, ending with this one. Empty with no comparison.

    It goes back beyond the prior as far as every vertebra that had a lesion in the prior was compared.
    """
    if document.prior is None:
        return []
    dates = dates_compared(document)
    histories = [each for each in volume_histories(document) if each]
    scans = min([len(dates), *(len(each) for each in histories if each[-2] > 0)])
    return [
        TotalVolume(dates[-back], sum(each[-back] for each in histories if len(each) >= back))
        for back in range(scans, 0, -1)
    ]


def dates_compared(document: ResultDocument) -> list[str]:
    """The dates of the scans that the result's trend may show, ending with its own."""
    earlier = [*document.prior.earlier_dates, document.prior.study_date] if document.prior else []
    return [*earlier, document.study["StudyDate"]][-MOST_SCANS:]


def volume_histories(document: ResultDocument) -> list[list[float]]:
    """For each vertebra, its lesions' volume in the last of `dates_compared`. Empty if it was not compared.

    An outline's volume varies more between scans than the ratio that a comparison measures. So the volumes
    in earlier results are rescaled to meet what this comparison says of the prior.
    """
    findings, prior = document.findings, document.prior
    if prior is None or findings.comparison is None:
        return [[] for _ in findings.vertebrae]
    then_and_now = {at: [0.0, 0.0] for at, each in enumerate(findings.comparison.registrations) if each}

    def add(vertebra: int, then_ml: float, now_ml: float) -> None:
        volumes_ml = then_and_now.setdefault(vertebra, [0.0, 0.0])
        volumes_ml[0] += then_ml
        volumes_ml[1] += now_ml

    for lesion in document.lesions:
        if lesion.change and lesion.change.prior_volume_ml is not None:
            at = lesion.vertebra_index
            at = document.nearest_vertebra(lesion.series_index, lesion.centre_lps_mm) if at is None else at
            add(at, lesion.change.prior_volume_ml, lesion.measurements.volume_ml)
    for gone in findings.comparison.resolved:
        add(document.nearest_vertebra(gone.series_index, gone.centre_lps_mm), gone.prior_volume_ml, 0)

    histories: list[list[float]] = [[] for _ in findings.vertebrae]
    for at, (then_ml, now_ml) in then_and_now.items():
        *earlier, reported_ml = prior.volumes_ml[at] or [0]
        # What the prior's result did not mark had not changed plainly then, or it would have been marked.
        earlier = [each * then_ml / reported_ml if reported_ml else each + then_ml for each in earlier]
        histories[at] = [*earlier, then_ml, now_ml][-MOST_SCANS:]
    return histories
