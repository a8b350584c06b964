import sqlite3
from contextlib import closing
from datetime import date

import pytest
from pydicom.uid import generate_uid
from sqlalchemy import update

from dicom_node.intake.entry_contents import stored_key
from dicom_node.intake.loss_notes import LostImage
from dicom_node.results.result_file import ResultFile
from dicom_node.results.stored import put_files
from dicom_node.review.scan_cache import cache_folder
from dicom_node.service.maintenance import erase
from storage import database, schema
from storage.files import trash
from storage.queues import builds, fetches, jobs, prior_queries, pulls
from storage.queues.leases import LeaseLost
from storage.records import audit
from tests.dicom_node.planning.bench import INCOMPLETE_S
from tests.dicom_node.service.maintenance.site import Site, traces
from tests.storage.rows import MODEL_CONFIG, entries, table
from tests.tiny_ct import PATIENT, tiny_series

ID = PATIENT["PatientID"]
IDENTIFIERS = (ID, "Quixote", PATIENT["AccessionNumber"])
OTHER = {"PatientID": "ID-16180", "PatientName": "Panza^Sancho", "AccessionNumber": "ACC-2"}


def contents(series):
    return [file.read_bytes() for file in series.files]


def ask_archive(site, wanted, *found):
    """A pull whose search has found these studies, each a UID and a patient ID."""
    with site.database.writing() as connection:
        pulls.add(connection, "pacs", wanted, deliver=False, user_name="ada")
    pull = pulls.claim(site.database, 60)
    with site.database.writing() as connection:
        pulls.add_found(connection, pull, [("", *each) for each in found], searched_until=None, doubt=None)


def row_keys(site):
    return {name: [row[0] for row in rows] for name, rows in site.rows("audit", "progress").items()}


def test_every_table_goes_with_its_study_or_is_known_to_erase():
    """A new table that fails this must be added to `storage.erasure`, and to the next test."""
    erased = {"studies", "losses", "trash", "pulls", "fetches"}
    without_patients = {"workers", "nodes", "progress", "users", "credentials"}
    for each in schema.metadata.sorted_tables:
        owners = {key.column.table.name for key in each.foreign_keys if not key.parent.nullable}
        if owners & erased:
            erased.add(each.name)
    assert set(schema.metadata.tables) == erased | without_patients | {"audit"}


def test_no_table_or_file_keeps_a_trace_and_other_patients_are_untouched(either_site, tmp_path):
    site, inbox = either_site, either_site.stores.inbox
    site.send(tiny_series(tmp_path / "other", **OTHER).files)
    site.finish()
    uids = [generate_uid() for _ in range(6)]
    ask_archive(site, pulls.Wanted(first_date=date.today()), ("1.1", OTHER["PatientID"]), (uids[5], ID))
    rows, stored = row_keys(site), site.stored()
    rows["fetches"].remove(2)

    signed, unsent, queued, waiting, aside = (
        tiny_series(tmp_path / uid, StudyInstanceUID=uid) for uid in uids[:5]
    )
    site.send(signed.files)
    site.finish()
    (job,) = entries(site.database, series_uid=signed.uid)
    site.sign_off(job.id)
    site.finish()
    site.send(unsent.files)
    site.wait(INCOMPLETE_S)
    site.analyse()
    # Cut inside the header, so that it is indexed as nobody's.
    whole = queued.files[0].read_bytes()
    cut = whole[: whole.index(ID.encode()) + len(ID) + 3]
    site.receive([cut])
    site.send(queued.files)
    assert any(row.study_uid.startswith("unreadable") for row in table(site.database, "studies"))
    site.receive(contents(aside))
    for entry in inbox.waiting()[0]:
        inbox.set_aside(entry)
    site.receive([*contents(waiting), cut, *contents(tiny_series(tmp_path / "other waiting", **OTHER))])
    refused = LostImage(refused=True, series=((uids[3], waiting.uid),))
    inbox.note_loss(refused.model_dump_json(), transfer="t", time_ns=1)
    # What killed processes leave: a file in the store with no row, a half-made result, and work in progress.
    first = inbox.waiting()[0][0]
    site.stores.files.put({stored_key(first): first.path})
    with site.database.writing() as connection:
        trash.discard(connection, ["results/unfinished/"], 86400, job.id)
    put_files(site.stores, "results/unfinished/", [ResultFile("report", ID.encode())])
    (site.stores.scratch / "upload").mkdir()
    for path in (site.stores.scratch / "upload/0", inbox.folder / "half.part"):
        path.write_bytes(whole[:-20])
    (cached := cache_folder(site.stores.scratch, "results/some/", job.id)).mkdir()
    (cached / "hu.npy").write_text(ID)
    ask_archive(site, pulls.Wanted(patient_id=ID), (uids[0], ID))
    ask_archive(site, pulls.Wanted(accession=PATIENT["AccessionNumber"]))
    ask_archive(site, pulls.Wanted(accession="ACC-NOT-YET-HERE"), (uids[5], ID))
    with site.database.writing() as connection:
        fetches.enqueue_prior(connection, "pacs", uids[5], ID, 0)
        prior_queries.ask(connection, table(site.database, "studies")[1], ID, "20250101", "pacs")
        audit.record(connection, audit.Actor("ann", "::1"), "looked at a job", job.id)
        audit.record(connection, audit.Actor("ann", "::1"), audit.LISTED_JOBS, detail='"Quixote"')
    everything = (
        "ACC-NOT-YET-HERE",
        *IDENTIFIERS,
        *uids,
        *(each.uid for each in (signed, unsent, queued, waiting, aside)),
    )
    before = traces(site, *everything)
    assert {identifier for _, identifier in before} == set(everything)

    shown = site.run("erase", "--patient", ID, "--dry-run")
    assert "'Quixote^Alonso'" in shown.stdout and traces(site, *everything) == before
    erased = site.run("erase", "--patient", ID)
    assert erased.exit_code == 0, erased.output
    assert (
        "Erased 34 objects and 3 results in 4 studies, and 7 requests" in erased.stdout
        and "gone to pacs" in erased.stdout
    )
    assert traces(site, *everything) == set()
    assert (row_keys(site), site.stored()) == (rows, stored)
    assert inbox.count_waiting() == 6
    trail = table(site.database, "audit")
    assert [row.action for row in trail] == [
        "looked at a job",
        "listed jobs",
        *["erased a study"] * 4,
        "erased a patient",
    ]
    assert {row.study_uid for row in trail} >= set(uids[:3]) and ID not in repr(trail)
    again = site.run("erase", "--patient", ID)
    assert again.exit_code == 0 and "holds no images" in again.stdout
    assert table(site.database, "audit") == trail


def test_the_audit_trail_forgets_a_patient_whose_images_retention_has_deleted(site, tmp_path):
    for name, patient in (("theirs", {}), ("other", OTHER)):
        site.send(tiny_series(tmp_path / name, **patient).files)
    with site.database.writing() as connection:
        for job in (1, 2):
            audit.record(connection, audit.Actor("ann", "::1"), "looked at a job", job)
        connection.execute(schema.studies.delete())
    assert "1 audit entry names this ID" in site.run("erase", "--patient", ID, "--dry-run").stdout
    assert "details in 1 audit entry." in site.run("erase", "--patient", ID).stdout
    trail = table(site.database, "audit")
    assert [(row.action, row.patient_id, bool(row.study_uid)) for row in trail] == [
        ("looked at a job", "", True),
        ("looked at a job", OTHER["PatientID"], True),
        ("erased a patient", "", False),
    ]
    assert not [each for each in IDENTIFIERS if each.lower() in repr(trail).lower()]


def test_the_id_must_be_exact_and_issuers_are_told_apart(site, tmp_path):
    for issuer in ("", "NORTH", "SOUTH"):
        site.send(
            tiny_series(tmp_path / f"by {issuer}", IssuerOfPatientID=issuer, StudyDescription=issuer).files
        )

    ask_archive(
        site, pulls.Wanted(patient_id=ID), *((row.study_uid, ID) for row in table(site.database, "studies"))
    )

    def left():
        assert len(table(site.database, "fetches")) == len(table(site.database, "studies"))
        return [row.description for row in table(site.database, "studies")]

    for inexact in (ID[:-1], ID.lower(), "ID-3141_", "%"):
        assert "holds no images" in site.run("erase", "--patient", inexact).stdout
    assert site.run("erase", "--patient", " ").exit_code == 2
    unsure = site.run("erase", "--patient", ID)
    assert unsure.exit_code == 2 and "--issuer '' or --issuer 'NORTH' or --issuer 'SOUTH'" in unsure.output
    assert left() == ["", "NORTH", "SOUTH"]
    assert "under the issuer 'SOUTH'" in site.run("erase", "--patient", ID, "--issuer", "NORTH").stdout
    assert left() == ["", "SOUTH"]
    site.run("erase", "--patient", ID, "--issuer", "")
    assert left() == ["SOUTH"]
    site.run("erase", "--patient", ID)
    assert left() == []


@pytest.fixture
def corrected(site, tmp_path):
    """A study that was reported under our patient, and then sent again as the other's."""
    series = tiny_series(tmp_path / "wrong", StudyInstanceUID=generate_uid())
    site.send(series.files)
    site.finish()
    site.send(series.edited(tmp_path / "right", **OTHER).files)
    site.finish()


def test_erasing_the_patient_that_a_study_was_misfiled_under_leaves_the_right_ones_result(site, corrected):
    result = site.current
    assert site.run("erase", "--patient", ID).exit_code == 0
    assert traces(site, *IDENTIFIERS) == set()
    assert site.finish() == [] and site.states() == ["done"]
    assert (site.current.id, site.current.input["earlier_ids"]) == (result.id, [])
    assert len(site.stored()) == 6 + 1


def test_erasing_the_right_patient_takes_the_misfiled_copies_of_their_images_too(site, corrected):
    assert site.run("erase", "--patient", OTHER["PatientID"]).exit_code == 0
    assert site.stored() == {} and table(site.database, "studies") == []


@pytest.mark.parametrize("same_series", [False, True])
def test_another_patients_images_in_the_same_study_stay(site, tmp_path, same_series):
    shared = {"StudyInstanceUID": generate_uid()} | ({"SeriesInstanceUID": "1.2.3"} if same_series else {})
    site.send(tiny_series(tmp_path / "ours", StudyDescription="Quixote's", **shared).files)
    site.send(tiny_series(tmp_path / "other", from_mm=12, **shared, **OTHER).files)
    site.send(tiny_series(tmp_path / "more of ours", from_mm=24, **shared).files)
    site.finish()
    assert site.run("erase", "--patient", ID).exit_code == 0
    assert traces(site, *IDENTIFIERS) == set()
    site.finish()
    (job,) = entries(site.database)
    assert (job.patient_id, job.instances, job.state) == (OTHER["PatientID"], 6, "done")


def test_another_patients_result_that_shows_ours_as_its_prior_is_made_again(site, tmp_path):
    """As when the prior was corrected to our patient only after the comparison."""
    site.send(tiny_series(tmp_path / "ours").files)
    site.send(tiny_series(tmp_path / "other", **OTHER).files)
    site.finish()
    study = table(site.database, "studies")[0]
    ours, others = sorted(table(site.database, "results"), key=lambda row: row.series_id)
    compared = {"prior_study_uid": study.study_uid, "input": others.input | {"prior": ours.input}}
    with site.database.writing() as connection:
        connection.execute(update(schema.results).filter_by(id=others.id).values(compared))
    assert "2 results" in site.run("erase", "--patient", ID).stdout
    assert traces(site, *IDENTIFIERS, study.study_uid) == set() and len(site.stored()) == 6
    assert len(site.finish()) == 1 and site.states() == ["done"]


def test_a_fetch_that_is_under_way_is_reported(site):
    ask_archive(site, pulls.Wanted(patient_id=ID), ("1.2", ID))
    assert fetches.claim(site.database, 60)
    erased = site.run("erase", "--patient", ID)
    assert erased.exit_code == 1 and "more images may come" in erased.output


def test_a_worker_whose_job_was_erased_cannot_finish_the_next_patients_job(site, tmp_path):
    claimed = []
    for name, patient in (("ours", PATIENT), ("other", OTHER)):
        site.send(tiny_series(tmp_path / name, **patient).files)
        site.wait(INCOMPLETE_S)
        claimed.append(jobs.claim(site.database, MODEL_CONFIG, 60))
        site.run("erase", "--patient", ID)
    assert claimed[0].lease.id == claimed[1].lease.id
    with pytest.raises(LeaseLost), site.database.writing() as connection:
        jobs.finish(connection, claimed[0], "{}")


def test_nothing_is_deleted_while_a_worker_writes_the_patients_result(site, tmp_path, monkeypatch):
    site.send(tiny_series(tmp_path / "ct").files)
    site.wait(INCOMPLETE_S)
    job = jobs.claim(site.database, MODEL_CONFIG, 60)
    with site.database.writing() as connection:
        jobs.finish(connection, job, "{}")
        assert builds.claim_after(connection, job.lease, job.series_id, 600)
    monkeypatch.setattr(erase, "BUILD_WAIT_S", 0)
    refused = site.run("erase", "--patient", ID)
    assert refused.exit_code == 2 and "Nothing was deleted" in refused.output and len(site.stored()) == 6


def test_files_that_s3_will_not_delete_are_reported_until_they_are_gone(new_site, seaweed, tmp_path):
    site = new_site(on_servers=True)
    site.send(tiny_series(tmp_path / "ct").files)
    with seaweed.denying_deletes(tmp_path.name):
        for _ in range(2):
            denied = site.run("erase", "--patient", ID)
            assert denied.exit_code == 1 and "would not delete 6 files" in denied.output
        # A second copy of an image cannot be deleted either, which must not hold up the indexing.
        other = tiny_series(tmp_path / "other", **OTHER)
        site.send(other.files + other.files[:1])
        assert site.stores.inbox.count_waiting() == 0
        checked = site.run("check")
        assert checked.exit_code == 1 and "trash: the store would not delete 7 files" in checked.stdout
    assert site.run("erase", "--patient", ID).exit_code == 0
    assert traces(site, *IDENTIFIERS) == set() and len(site.stored()) == 6


def test_a_bucket_that_keeps_versions_is_reported(seaweed, tmp_path):
    seaweed.client().create_bucket(Bucket="versioned")
    seaweed.client().put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    site = Site(tmp_path / "node", s3=seaweed.settings | {"url": "s3://versioned/node"})
    erased = site.run("erase", "--patient", ID)
    assert erased.exit_code == 1 and "keeps old versions" in erased.output


def test_a_reader_that_keeps_old_pages_in_sqlites_log_is_reported(site, tmp_path, monkeypatch):
    site.send(tiny_series(tmp_path / "ct").files)
    monkeypatch.setattr(database, "_BUSY_S", 0)
    with closing(sqlite3.connect(site.database.file)) as reader:
        reader.executescript("BEGIN; SELECT * FROM series")
        erased = site.run("erase", "--patient", ID)
        assert erased.exit_code == 1 and "in the middle of reading" in erased.output
        reader.rollback()
        assert site.run("erase", "--patient", ID).exit_code == 0
        assert site.database.file.with_suffix(".sqlite-wal").stat().st_size == 0
