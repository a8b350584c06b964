"""The inbox, the index and the planner, with the clock, the worker and the dispatcher in the test's hands."""

from pydicom.uid import generate_uid

from dicom_node.config.settings import Settings
from dicom_node.intake.indexer import index_inbox
from dicom_node.planning.planner import Planner
from dicom_node.runtime.stores import open_stores
from storage.clock import read_clock
from storage.files.inbox import new_transfer
from storage.queues import builds, deliveries, failures, jobs
from storage.records import instances, results, reviews, studies
from storage.records.results import NewResult
from storage.records.reviews import Tally
from tests.storage.empty_database import create_tables
from tests.storage.rows import MODEL_CONFIG, entries, pass_time, table

WHOLE_S, UNSURE_S, INCOMPLETE_S = 400, 3000, 9000
PACS = {"ae_title": "PACS", "host": "127.0.0.1", "port": 104, "may_send": False}


class Bench:
    def __init__(self, folder, **settings):
        wait = {"whole_s": WHOLE_S, "unsure_s": UNSURE_S, "incomplete_s": INCOMPLETE_S}
        settings = Settings(
            data=folder, wait=wait, limits={"min_free_gb": 0}, **{"peers": {"pacs": PACS}, **settings}
        )
        self.stores, self.planner = open_stores(settings), Planner(settings, MODEL_CONFIG)
        self.database = self.stores.database
        create_tables(self.database)
        self.withdrawn = []
        self.lesions = 1
        """How many lesions the next results have."""
        self.refused = {}
        """Why the comparison refuses a prior, by its date."""

    def send(self, files, *, release=True, transfer=None, ct=True, fetched=False):
        """Returns the transfer, on which more can be sent."""
        transfer = transfer or new_transfer()
        for file in files:
            self.stores.inbox.put(
                [file.read_bytes()], sender="CT1", transfer=transfer, ct=ct, fetched=fetched
            )
        if release:
            self.stores.inbox.release(transfer, ct=ct)
        index_inbox(self.stores.inbox, self.database, self.stores.files)
        self.wait(1)
        return transfer

    def wait(self, seconds):
        pass_time(self.database, seconds)
        with self.database.writing() as connection:
            for study_id in studies.due_for_planning(connection):
                self.planner.plan(connection, study_id, read_clock(connection))

    def analyse(self, reason=None, *, unreadable=False):
        """Do every job and build. Returns the numbers of the jobs' series."""
        done = []
        while job := jobs.claim(self.database, self.planner.model, 60):
            with self.database.writing() as connection:
                jobs.finish(connection, job, "{}", reason, unreadable=unreadable)
                build = builds.claim_after(connection, job.lease, job.series_id, 60)
            self.build(build)
            done.append(job.series_id)
        self.build()
        return done

    def build(self, claimed=None):
        """Do every build. Each gives a new result, whatever an earlier one said."""
        if not claimed:
            self.wait(0)
        while build := claimed or builds.claim(self.database, 60):
            reason, claimed = build.input["series"][0]["reason"], None
            prior = build.input["prior"] or {}
            if (why := self.refused.get(prior.get("study_date"))) and not build.input["review_id"]:
                with self.database.writing() as connection:
                    builds.refuse_prior(connection, build, why, other_person=True)
                self.wait(0)
                continue
            result = NewResult(
                build.input,
                "{}",
                f"results/{generate_uid()}/",
                (),
                build.input["model"],
                "not_analysed" if reason else "findings" if self.lesions else "no_findings",
                self.lesions,
                reason,
                reader="Reader" if build.input["review_id"] else None,
                missing_images=" ".join(each["sentence"] for each in build.input["missing"]) or None,
                prior_study_uid=prior.get("study_uid"),
            )
            with self.database.writing() as connection:
                builds.finish(connection, build)
                results.add_result(connection, build.series_id, result)
            self.wait(0)

    def crash(self):
        """Set the next job aside."""
        job = jobs.claim(self.database, self.planner.model, 60)
        with self.database.writing() as connection:
            failures.fail(connection, job.lease, "it crashed", 1)
        self.wait(0)

    def deliver(self):
        """Send what may be sent. Returns the numbers of the results, and notes those withdrawn."""
        sent = []
        while delivery := deliveries.claim(self.database, "pacs", 60):
            with self.database.writing() as connection:
                assert deliveries.confirm_sending(connection, delivery, "1.2.3")
                deliveries.succeed(connection, delivery)
            (self.withdrawn if delivery.withdrawal else sent).append(delivery.result_id)
        return sent

    def sign_off(self, series_id):
        with self.database.writing() as connection:
            result = results.result_of_series(connection, series_id)
            reviews.save_draft(connection, result, {})
            about = {"reader": "Reader", "organisation": "Here", "scanner": "", "month": ""}
            reviews.sign(connection, result, **about, tally=Tally(result.lesions, self.lesions, 0, 0))

    def retry(self, series_id):
        with self.database.writing() as connection:
            jobs.retry(connection, series_id)
        self.wait(0)

    def lose(self, series_id, count):
        with self.database.writing() as connection:
            instances.mark_lost(connection, instances.instances_of(connection, series_id)[:count])
        self.wait(0)

    @property
    def current(self):
        """The one current result."""
        (row,) = filter(results.is_current, table(self.database, "results"))
        return row

    def finish(self, reason=None):
        self.wait(INCOMPLETE_S)
        self.analyse(reason)
        return self.deliver()

    def states(self):
        return [entry.state for entry in reversed(entries(self.database))]
