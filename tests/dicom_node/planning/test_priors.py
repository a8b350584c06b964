"""Which prior a result gets, and when it is revised for one. The test stands in for archive and worker."""

import pytest
from pydicom.uid import generate_uid

from dicom_node.network.archive.search import FoundStudy
from dicom_node.planning.planner import Planner
from dicom_node.planning.prior_choice import FETCHED_ANALYSIS_WAIT_S
from dicom_node.reading.headers.header import Identity
from storage import retention
from storage.queues import builds, failures, fetches, jobs, prior_queries, pulls
from storage.queues.pulls import Wanted
from tests.dicom_node.planning.bench import INCOMPLETE_S, WHOLE_S, Bench
from tests.storage.rows import MODEL_CONFIG, entries, table
from tests.tiny_ct import PATIENT, tiny_series

WAIT_S, DAY_S = 2000, 24 * 3600
JAN, FEB, MAR, APR = "20250101", "20250201", "20250301", "20250401"


class Site(Bench):
    """Studies are named by their dates."""

    def __init__(self, folder, database=None, **priors):
        super().__init__(folder / "data", database=database, priors={"wait_s": WAIT_S, **priors})
        self.folder, self.scans = folder, {}

    def scan(self, date, **attributes):
        if date not in self.scans:
            attributes |= {"StudyDate": date, "StudyInstanceUID": f"1.2.{date}"}
            self.scans[date] = tiny_series(self.folder / date, 12, side=8, **attributes)
        return self.scans[date]

    def push(self, date, reason=None, **attributes):
        """Returns the dates of the results that are then sent."""
        self.send(self.scan(date, **attributes).files)
        self.wait(WHOLE_S)
        return self.work(reason)

    def work(self, reason=None):
        self.wait(0)
        self.analyse(reason)
        for _ in range(3):  # One study's plan may lead to the next one's.
            self.build()
        dates = {row.id: row.study_date for row in table(self.database, "series")}
        made_from = {row.id: dates[row.series_id] for row in table(self.database, "results")}
        return [made_from[result_id] for result_id in self.deliver()]

    def answer(self, *dates, **details):
        who = Identity(patient_id=PATIENT["PatientID"], **details)
        same = {"study_time": "", "identity": who, "modalities": ("CT",)}
        found = [FoundStudy(study_uid=f"1.2.{date}", study_date=date, **same).model_dump() for date in dates]
        query = prior_queries.claim(self.database, "pacs", 60)
        with self.database.writing() as connection:
            prior_queries.finish(connection, query, found)
        self.wait(0)

    def fetch(self, reason=None, *, by_move=False):
        """Do the next fetch. Returns its date, and the dates of the results that are then sent."""
        date = self.receive_fetch(by_move=by_move)
        self.wait(WHOLE_S)
        return date, self.work(reason)

    def receive_fetch(self, *, by_move=False):
        fetch = fetches.claim(self.database, 60)
        date = fetch.study_uid[-8:]
        with self.database.writing() as connection:
            fetches.note_start(connection, fetch, by_move=by_move)
        self.send(self.scan(date).files, fetched=not by_move)
        with self.database.writing() as connection:
            fetches.finish(connection, fetch)
        return date

    def entry(self, date):
        (entry,) = (each for each in entries(self.database) if each.study_date == date)
        return entry

    def input_of(self, date):
        (row,) = (each for each in table(self.database, "results") if each.id == self.entry(date).result_id)
        return row.input

    def prior_of(self, date):
        """The prior's date, or why there is none."""
        prior, why = (self.input_of(date)[name] for name in ("prior", "not_compared"))
        return prior["study_date"] if prior else why and why["reason"]

    def is_at_rest(self):
        self.wait(INCOMPLETE_S)
        self.wait(0)
        return not any(row.plan_at for row in table(self.database, "studies")) and not self.work()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def on_postgresql(tmp_path, postgresql):
    site = Site(tmp_path, postgresql.new_database(), archives=["pacs"])
    yield site
    site.database.close()


@pytest.fixture
def with_archive(tmp_path):
    return Site(tmp_path, archives=["pacs"], tries=2)


def test_the_prior_is_the_latest_earlier_scan_of_the_patient_that_shows_a_spine(site):
    site.push(JAN)
    site.push(FEB)
    site.push("20250210", "no spine")
    site.push("20250220", PatientID="someone else")
    assert site.push(MAR) == [MAR]
    assert [site.prior_of(date) for date in (JAN, FEB, "20250220", MAR)] == [None, JAN, None, FEB]
    assert site.is_at_rest()


@pytest.mark.parametrize(
    ("keyword", "values", "named"),
    [
        ("PatientBirthDate", ("19500101", "19600101"), "birth date"),
        ("PatientSex", ("M", "F"), "sex"),
        ("IssuerOfPatientID", ("A", "B"), "issuer of the patient ID"),
    ],
)
def test_a_stranger_under_the_same_id_is_refused_with_the_reason(site, keyword, values, named):
    site.push(JAN, **{keyword: values[0]})
    site.push(FEB, **{keyword: values[1]})
    assert site.prior_of(FEB) == f"the CT of 2025-01-01 was not used, as the {named} differs"


def test_a_scan_that_the_comparison_refuses_gives_way_to_the_next_within_the_limit(tmp_path):
    site = Site(tmp_path, tries=2)
    site.push(JAN)
    site.refused = {FEB: "its bones differ"}
    site.push(FEB)
    assert site.push(MAR) == [MAR]
    assert site.prior_of(MAR) == JAN
    assert site.input_of(MAR)["not_compared"]["reason"] == "its bones differ"
    site.refused[MAR] = "it too"
    assert site.push(APR) == [APR]
    assert site.prior_of(APR) == "it too"
    assert site.is_at_rest()


def test_a_comparison_that_crashes_does_not_cost_the_result(site):
    site.push(JAN)
    site.send(site.scan(FEB).files)
    job = jobs.claim(site.database, MODEL_CONFIG, 60)
    with site.database.writing() as connection:
        jobs.finish(connection, job, "{}")
        build = builds.claim_after(connection, job.lease, job.series_id, 60)
        failures.fail(connection, build.lease, "it crashed", 1)
    site.wait(WHOLE_S)
    assert site.work() == [FEB]
    assert (site.entry(FEB).outcome, site.prior_of(FEB)) == (
        "findings",
        "the comparison with an earlier CT failed",
    )


def test_studies_that_come_together_get_one_result_each_whatever_their_order(site):
    for date in (MAR, JAN, FEB):
        site.send(site.scan(date).files)
    site.wait(WHOLE_S)
    assert site.work() == [JAN, FEB, MAR]
    assert [site.prior_of(date) for date in (JAN, FEB, MAR)] == [None, JAN, FEB]
    assert site.is_at_rest()


def test_a_study_that_comes_late_revises_only_the_result_whose_prior_it_becomes(site):
    site.push(MAR)
    site.push(APR)
    assert site.push(FEB) == [FEB, MAR]
    assert site.input_of(MAR)["revision_reason"] == "it is now compared with an earlier CT"
    assert site.push(JAN) == [JAN, FEB]
    site.refused = {"20250215": "no vertebra in common"}
    assert site.push("20250215") == ["20250215"]
    assert [site.prior_of(date) for date in (FEB, MAR, APR)] == [JAN, FEB, MAR]
    assert site.is_at_rest()


def test_a_prior_that_is_signed_or_analysed_again_revises_nothing(site):
    site.push(JAN)
    site.push(FEB)
    site.retry(site.entry(JAN).id)
    assert site.work() == [JAN]
    site.sign_off(site.entry(JAN).id)
    assert site.work() == [JAN]
    assert site.is_at_rest()


@pytest.mark.parametrize("why", ["signed", "old", "made with priors off"])
def test_some_results_are_not_revised_for_a_prior_that_comes_late(tmp_path, why):
    site = Site(tmp_path, compare=why != "made with priors off", revise_days=0 if why == "old" else 30)
    site.push(FEB)
    if why == "signed":
        site.sign_off(site.entry(FEB).id)
        assert site.work() == [FEB]
    settings = site.planner.settings
    priors = settings.priors.model_copy(update={"compare": True})
    site.planner = Planner(settings.model_copy(update={"priors": priors}), MODEL_CONFIG)
    assert site.push(JAN) == [JAN]
    assert site.push(FEB) == []
    assert site.prior_of(FEB) is None


def test_a_prior_that_is_corrected_to_another_patient_is_no_longer_used(site, tmp_path):
    site.push(JAN)
    site.push(FEB)
    site.send(site.scan(JAN).edited(tmp_path / "corrected", PatientID="someone else").files)
    site.wait(WHOLE_S)
    assert sorted(site.work()) == [JAN, FEB]
    assert site.prior_of(FEB) is None
    assert site.is_at_rest()


@pytest.mark.parametrize("corrected", ["the analysed series", "a scout"])
def test_a_prior_is_no_longer_used_when_only_one_of_its_series_is_corrected(site, tmp_path, corrected):
    same = {"StudyDate": JAN, "StudyInstanceUID": f"1.2.{JAN}"}
    scout = tiny_series(tmp_path / "scout", 1, side=8, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **same)
    site.send(scout.files)
    site.push(JAN)
    site.push(FEB)
    assert site.prior_of(FEB) == JAN
    series = scout if corrected == "a scout" else site.scan(JAN)
    site.send(series.edited(tmp_path / "corrected", PatientID="someone else").files)
    site.wait(INCOMPLETE_S)
    assert FEB in site.work()
    assert site.input_of(FEB)["revision_reason"] == "its prior can no longer be used"
    assert site.is_at_rest()


def test_retention_keeps_the_prior_of_a_young_study_and_revises_nothing_when_it_deletes_one(site):
    for date in (JAN, FEB, MAR):
        site.wait(2 * DAY_S)
        site.push(date)
    assert retention.delete_finished(site.database, DAY_S) == 1
    assert [entry.study_date for entry in entries(site.database)] == [MAR, FEB]
    assert site.push(FEB) == []
    assert site.prior_of(FEB) == JAN
    site.sign_off(site.entry(FEB).id)
    assert site.work() == [FEB]
    assert site.prior_of(FEB) == JAN


@pytest.mark.parametrize("which", ["with_archive", "on_postgresql"])
def test_a_fetched_prior_gets_no_result_until_it_is_sent(request, which):
    site = request.getfixturevalue(which)
    assert site.push(FEB) == []
    assert (site.entry(FEB).state, site.entry(FEB).reason.split(";")[0]) == (
        "queued",
        "waiting for a prior from pacs",
    )
    site.answer(JAN)
    assert site.fetch() == (JAN, [FEB])
    assert (site.prior_of(FEB), site.entry(JAN).state, site.entry(JAN).result_id) == (JAN, "prior", None)
    assert site.is_at_rest()
    assert len(table(site.database, "prior_queries")) == 1, "a prior's own prior was asked for"
    assert site.push(JAN) == []
    site.answer()
    assert site.work() == [JAN]
    assert (site.entry(JAN).state, site.entry(JAN).sender) == ("done", "CT1")
    assert site.is_at_rest()
    assert retention.delete_finished(site.database, 50) == 2


def test_a_move_whose_images_name_no_originator_is_told_from_a_push_by_the_time(with_archive):
    site = with_archive
    site.push(FEB)
    site.answer(JAN)
    assert site.fetch(by_move=True) == (JAN, [FEB])
    site.wait(fetches.LATE_IMAGES_S)
    site.push(JAN)
    site.answer()
    assert site.work() == [JAN]


def test_a_push_soon_after_such_a_move_is_told_by_its_repeating_the_images(with_archive):
    site = with_archive
    site.push(FEB)
    site.answer(JAN)
    site.receive_fetch(by_move=True)
    site.push(JAN)
    site.answer()
    assert site.work() == [JAN, FEB]


def test_a_fetched_prior_that_is_not_analysed_in_time_holds_a_result_only_briefly(tmp_path):
    site = Site(tmp_path, archives=["pacs"], wait_s=60)
    site.push(FEB)
    site.answer(JAN)
    site.receive_fetch()
    for seconds, sent in ((50, 0), (10 + FETCHED_ANALYSIS_WAIT_S, 1)):
        site.wait(seconds)
        site.build()
        assert len(site.deliver()) == sent
    assert site.prior_of(FEB) == "the earlier CT was not analysed in time"
    site.wait(WHOLE_S)
    assert (site.work(), site.prior_of(FEB)) == ([FEB], JAN)


def test_images_that_claim_to_be_fetched_and_were_not_asked_for_get_a_result(site):
    site.send(site.scan(JAN).files, fetched=True)
    site.wait(WHOLE_S)
    assert site.work() == [JAN]


def test_nothing_is_fetched_for_a_scan_with_no_spine_or_of_a_stranger(with_archive):
    site = with_archive
    site.send(site.scan(FEB).files)
    site.answer(JAN)
    site.wait(WHOLE_S)
    assert site.work("no spine") == [FEB]
    site.push(MAR, PatientSex="F")
    site.answer(JAN, patient_sex="M")
    assert site.work() == [MAR]
    assert site.prior_of(MAR).endswith("the sex differs")
    assert not table(site.database, "fetches")


def test_earlier_scans_are_fetched_one_by_one_within_the_limit(with_archive):
    site = with_archive
    site.refused = {FEB: "no vertebra in common"}
    site.push(APR)
    site.answer(JAN, FEB, MAR)
    assert site.fetch("no spine") == (MAR, [])
    assert site.fetch() == (FEB, [APR])
    assert site.prior_of(APR) == "no vertebra in common"
    assert len(table(site.database, "fetches")) == 2


def test_a_slow_archive_delays_a_result_for_the_stated_time_and_then_revises_it(with_archive):
    site = with_archive
    site.push(FEB)
    site.wait(WAIT_S - 100)
    assert site.work() == []
    site.wait(100)
    assert site.work() == [FEB]
    assert site.prior_of(FEB) == "the archive did not answer in time"
    site.answer(JAN, "20240101")
    assert site.entry(FEB).state == "done"
    assert site.fetch() == (JAN, [FEB])
    assert site.prior_of(FEB) == JAN
    assert site.is_at_rest()


def test_an_archive_that_is_late_with_one_study_is_not_asked_for_older_ones(with_archive):
    site = with_archive
    site.push(MAR)
    site.answer(JAN, FEB)
    site.wait(WAIT_S)
    assert site.work() == [MAR]
    assert site.fetch() == (FEB, [MAR])
    assert len(table(site.database, "fetches")) == 1


def test_an_archive_that_keeps_failing_is_not_waited_for(with_archive):
    site = with_archive
    site.push(JAN)
    site.answer()
    site.work()
    site.push(FEB)
    for _ in range(prior_queries.PATIENCE):
        assert site.work() == []
        query = prior_queries.claim(site.database, "pacs", 60)
        with site.database.writing() as connection:
            prior_queries.fail(connection, query, "it is down", for_good=False)
        site.wait(10)
    assert (site.work(), site.prior_of(FEB)) == ([FEB], JAN)
    site.answer(JAN)
    assert site.is_at_rest()


def test_a_backfill_revises_a_live_result_once_and_lets_live_studies_go_first(site):
    site.push(MAR)
    with site.database.writing() as connection:
        pulls.add(connection, "pacs", Wanted(), deliver=True, user_name="")
    pull = pulls.claim(site.database, 60)
    found = [(date, f"1.2.{date}", PATIENT["PatientID"]) for date in (FEB, JAN)]
    with site.database.writing() as connection:
        pulls.add_found(connection, pull, found, searched_until=None, doubt=None)
    assert site.fetch() == (JAN, [JAN])
    assert site.fetch() == (FEB, [FEB, MAR])

    site.retry(site.entry(JAN).id)
    site.send(site.scan(APR, PatientID=generate_uid()).files)
    assert site.analyse() == [site.entry(APR).id, site.entry(JAN).id]
