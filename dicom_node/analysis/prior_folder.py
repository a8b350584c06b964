"""Finding a series' prior in a folder, and comparing with it: what `spinecad analyze --prior` does."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from dicom_node.analysis.comparing import compose_compared
from dicom_node.analysis.series import analyse_series
from dicom_node.planning.choice import choose_series
from dicom_node.reading.folder import FolderContents, FolderSeries
from dicom_node.reading.source import Source
from dicom_node.results.document.composing import compose
from dicom_node.results.document.patient_and_study import StudyAttributes, clean_study
from dicom_node.results.document.prior import why_not_used
from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from dicom_node.results.document.same_patient import moment_of, why_no_prior_of
from pipeline.findings import Findings
from pipeline.imaging.volume import Volume
from pipeline.model.folder import Model

_Analysed = tuple[ResultDocument, list[Volume | None]]


@dataclass(frozen=True)
class _Study:
    series: tuple[FolderSeries, ...]
    """Those that a node would choose, best first."""

    @property
    def attributes(self) -> StudyAttributes:
        return clean_study(self.series[0].files[0].dataset())


class PriorFolder:
    """The studies in a folder, of which each series takes the latest earlier one that shows its spine."""

    def __init__(self, contents: FolderContents, model: Model, threshold: float | None) -> None:
        self._series, self._model, self._threshold = contents.series, model, threshold
        # The series of one study follow each other, and a prior's pixels are too large to keep more.
        self._analysed = lru_cache(maxsize=1)(self._analyse)

    def compare(
        self, source: Source, volume: Volume, findings: Findings, on_stage: Callable[[str], None]
    ) -> ResultDocument:
        """The series' document. If no study will do, it gives the reason of the one that was tried first."""
        series, study = SeriesFindings.of(source, findings), clean_study(source.dataset)
        moment = moment_of(study)

        def rank(prior: _Study) -> tuple[bool, bool, bool, tuple[str, str]]:
            own = prior.attributes
            is_usable, has_same_id = not why_no_prior_of(study, own), own["PatientID"] == study["PatientID"]
            return is_usable, has_same_id, moment_of(own) < moment, moment_of(own)

        refusals = []
        for prior in sorted(self._studies(series.series_uid), key=rank, reverse=True):
            if reason := why_no_prior_of(study, prior.attributes):
                refusals.append(
                    compose(
                        [series], source, not_compared=why_not_used(prior.attributes["StudyDate"], reason)
                    )
                )
                break
            on_stage("prior")
            analysed = self._analysed(prior)
            on_stage("compare")
            document = compose_compared([series], [(source, volume)], *analysed)
            if document.prior or document.prior_is_other_person:
                return document
            refusals.append(document)
        nothing = "no other CT series that can be analysed was given as the prior"
        return refusals[0] if refusals else compose([series], source, not_compared=nothing)

    def _studies(self, own_series_uid: str) -> list[_Study]:
        grouped: dict[tuple[str, str], dict[str, FolderSeries]] = defaultdict(dict)
        for each in self._series:
            header = each.files[0].header
            if header.series_uid != own_series_uid:
                grouped[header.study_uid, header.identity.patient_id][header.series_uid] = each
        return [
            _Study(tuple(by_uid[uid] for uid in chosen))
            for by_uid in grouped.values()
            if (chosen := choose_series([each.assessment for each in by_uid.values()]).chosen)
        ]

    def _analyse(self, study: _Study) -> _Analysed:
        analyses = [
            analyse_series(each.files, self._model, threshold=self._threshold) for each in study.series
        ]
        usable = [each for each in analyses if each.findings.reason is None] or analyses[:1]
        sources: Sequence[Source] = [
            each.source or Source(study.series[0].files[0].dataset()) for each in usable
        ]
        series = [
            SeriesFindings.of(source, each.findings) for source, each in zip(sources, usable, strict=True)
        ]
        return compose(series, sources[0]), [each.volume for each in usable]
