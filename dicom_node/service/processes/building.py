"""A worker's second kind of work: making a study's result from its input, or repairing the result's files."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from dicom_node.analysis.comparing import compose_compared
from dicom_node.config.settings import Settings
from dicom_node.reading.errors import ReadError
from dicom_node.reading.stored import LostImages, read_stored, stored_source
from dicom_node.results import wording
from dicom_node.results.document.composing import compose, issue, sign
from dicom_node.results.document.findings_codec import decode_findings
from dicom_node.results.document.prior import why_not_used
from dicom_node.results.document.result_document import EarlierResult, ResultDocument, SeriesFindings, SignOff
from dicom_node.results.files import build_files
from dicom_node.results.inputs import PriorInput, ResultInput, SeriesInput
from dicom_node.results.result import SourceScan
from dicom_node.results.source_images import SourceImages
from dicom_node.results.stored import (
    LostFindings,
    describe,
    document_of,
    document_or_remains,
    objects_of,
    put_files,
)
from dicom_node.review.cache_filling import cache_ahead
from dicom_node.review.scan_cache import cache_folder
from dicom_node.runtime.stores import ABANDONED_S, Stores
from pipeline.findings import Findings
from storage.files import trash
from storage.files.store import fetch_intact
from storage.queues import builds, jobs
from storage.queues.builds import Build
from storage.records import events, instances, results, reviews
from storage.records.results import NewResult


@dataclass(frozen=True)
class Builder:
    settings: Settings
    stores: Stores
    threshold: float
    has_console: Callable[[], bool] = lambda: False
    """Whether this node serves the console, which a machine with workers only does not."""

    def run(self, build: Build, in_memory: Mapping[int, SourceScan]) -> None:
        """Make or repair a result. `in_memory` holds the series, by ID, that need not be read again."""
        wanted = ResultInput.model_validate(build.input)
        scans = [in_memory.get(each.series_id) or self._read(each, build.failures) for each in wanted.series]
        by_series = dict(zip(wanted.images, scans, strict=True))
        if build.result_id:
            self._repair(build.result_id, by_series)
            with self.stores.database.writing() as connection:
                builds.finish(connection, build)
            return
        if wanted.review_id:
            document = self._signed(wanted.review_id)
        elif wanted.prior is None:
            document = self._composed(wanted, scans)
        elif (document := self._compared(wanted, wanted.prior, scans)).prior is None:
            with self.stores.database.writing() as connection:
                why, is_stranger = str(document.not_compared), document.prior_is_other_person
                builds.refuse_prior(connection, build, why, other_person=is_stranger)
            return
        if wanted.standing_id and self._confirm(build, wanted.standing_id, wanted, document):
            self._repair(wanted.standing_id, by_series)
        else:
            earlier = [
                EarlierResult(
                    document_or_remains(self.stores, result_id), objects_of(self.stores, result_id)[1]
                )
                for result_id in wanted.earlier_ids
            ]
            folder = self._store(build, issue(document, earlier, wanted.revision_reason), scans)
            if self.has_console() and not wanted.review_id:
                self._cache_for_console(folder, document, by_series)

    def _read(self, series: SeriesInput, failures: int) -> SourceScan:
        if series.reason:
            # After a failed try no file is opened: one that crashed the analysis could crash the build too.
            return stored_source(self.stores, series.job_input, from_index=failures > 0), None
        last_try = failures + 1 >= self.settings.workers.tries
        scan = read_stored(self.stores, series.job_input, last_try=last_try)
        return scan.source, scan.volume

    def _findings(
        self, inputs: Sequence[SeriesInput], scans: Sequence[SourceScan], model: str
    ) -> list[SeriesFindings]:
        all_findings = []
        with self.stores.database.reading() as connection:
            for series, (source, _) in zip(inputs, scans, strict=True):
                if series.job_id:
                    findings = decode_findings(jobs.findings_of(connection, series.job_id, series.run))
                else:
                    stated = series.job_input.model_dump(include={"notes", "missing_images"})
                    findings = Findings(self.threshold, model, series.reason, **stated)
                all_findings.append(SeriesFindings.of(source, findings))
        return all_findings

    def _composed(self, wanted: ResultInput, scans: list[SourceScan]) -> ResultDocument:
        series = self._findings(wanted.series, scans, wanted.model)
        document = compose(series, scans[0][0], [each.sentence for each in wanted.missing])
        if why := wanted.not_compared:
            return replace(document, not_compared=why.reason, prior_is_other_person=why.other_person)
        return document

    def _compared(self, wanted: ResultInput, prior: PriorInput, scans: list[SourceScan]) -> ResultDocument:
        """The document, which has no `prior` if the two were not compared."""
        series = self._findings(wanted.series, scans, wanted.model)
        if why := wanted.not_compared:
            note = wording.sentence(wording.capitalised(why.reason))
            series = [_with_note(each, note) for each in series]
        try:
            earlier_scans = [self._read(each, failures=0) for each in prior.series]
            if prior.result_id:
                earlier = document_of(self.stores, prior.result_id)
            else:
                earlier = compose(self._findings(prior.series, earlier_scans, ""), earlier_scans[0][0])
        except (LostFindings, LostImages, ReadError):
            why_not = why_not_used(prior.study_date, "its stored files are damaged")
            return compose(series, scans[0][0], not_compared=why_not)
        volumes = [volume for _, volume in earlier_scans]
        missing = [each.sentence for each in wanted.missing]
        document = compose_compared(series, scans, earlier, volumes, missing)
        has_result = prior.result_id is not None
        return replace(document, prior=document.prior and replace(document.prior, has_result=has_result))

    def _signed(self, review_id: int) -> ResultDocument:
        with self.stores.database.reading() as connection:
            review = reviews.get_review(connection, review_id)
        organisation = review.organisation or self.settings.review.organisation or self.settings.ae_title
        return sign(
            document_of(self.stores, review.result_id), review.signed, SignOff(review.reader, organisation)
        )

    def _confirm(self, build: Build, standing_id: int, wanted: ResultInput, document: ResultDocument) -> bool:
        """End the build if the current result, or the one that its reader saw, already says the same."""
        with self.stores.database.reading() as connection:
            standing = results.get_result(connection, standing_id)
            review = reviews.review_of(connection, standing)
            old = ResultInput.model_validate(standing.input)
            same_images = old.identities == wanted.identities and _uids(connection, old) == _uids(
                connection, wanted
            )
        automatic = document_or_remains(self.stores, review.result_id if review else standing.id)
        if not same_images or not document.says_the_same_as(automatic):
            return False
        kept = {
            name: getattr(old, name) for name in ("review_id", "sign_offs", "earlier_ids", "revision_reason")
        }
        # In the order of the document that stays.
        kept["series"] = tuple(sorted(wanted.series, key=lambda each: list(old.images).index(each.series_id)))
        with self.stores.database.writing() as connection:
            builds.finish(connection, build)
            results.confirm(connection, standing, wanted.model_copy(update=kept).stored())
        return True

    def _store(self, build: Build, document: ResultDocument, scans: list[SourceScan]) -> str:
        """Returns the result's folder."""
        files, folder = build_files(document, scans), f"results/{uuid.uuid4().hex}/"
        with self.stores.database.writing() as connection:
            trash.discard(connection, [folder], ABANDONED_S, build.series_id)  # `add_result` cancels this.
        put_files(self.stores, folder, files)
        result = NewResult(
            build.input,
            document.encode(),
            folder,
            tuple(map(describe, files)),
            model=document.model_version,
            outcome=document.outcome.value,
            lesions=len(document.lesions),
            reason=document.reason,
            reader=document.sign_off.reader if document.sign_off else None,
            caveat=wording.brief_caveat(document.findings),
            examined=wording.levels_examined(document.findings),
            diffuse_in=wording.diffuse_levels(document.findings),
            change=wording.brief_change(document),
            missing_images=" ".join(document.missing_images) or None,
            prior_study_uid=build.input.get("prior") and build.input["prior"]["study_uid"],
        )
        with self.stores.database.writing() as connection:
            builds.finish(connection, build)
            results.add_result(connection, build.series_id, result)
            for note in document.notes:
                events.record(connection, build.series_id, "note", note)
        return folder

    def _cache_for_console(
        self, result_folder: str, document: ResultDocument, by_series: Mapping[int, SourceScan]
    ) -> None:
        for (series_id, scan), series in zip(by_series.items(), document.series, strict=True):
            if series.findings.reason is None:
                folder = cache_folder(self.stores.scratch, result_folder, series_id)
                cache_ahead(self.settings, self.stores, SourceImages(*scan), series.findings, folder)

    def _repair(self, result_id: int, by_series: Mapping[int, SourceScan]) -> None:
        """Make any damaged files again. The same document gives the same UIDs."""
        result, objects = objects_of(self.stores, result_id)
        checksums = {result.folder + each.name: each.sha256 for each in objects}
        with fetch_intact(self.stores.files, checksums, unreadable_is_lost=True) as intact:
            damaged = {each.name for each in objects if result.folder + each.name not in intact}
        if not damaged:
            return
        scans = [by_series[series_id] for series_id in ResultInput.model_validate(result.input).images]
        files = [
            file for file in build_files(document_of(self.stores, result_id), scans) if file.name in damaged
        ]
        put_files(self.stores, result.folder, files)
        remade = {file.name: describe(file) for file in files}
        with self.stores.database.writing() as connection:
            results.set_objects(connection, result_id, [remade.get(each.name, each) for each in objects])
            events.record(
                connection, result.series_id, "repaired", f"{len(files)} files of result {result_id}"
            )


def _with_note(series: SeriesFindings, note: str) -> SeriesFindings:
    return replace(series, findings=replace(series.findings, notes=(*series.findings.notes, note)))


def _uids(connection: Connection, result_input: ResultInput) -> set[str]:
    images = result_input.images.values()
    return {row.sop_uid for ids in images for row in instances.get_instances(connection, ids)}
