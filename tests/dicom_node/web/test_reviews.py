import csv

import pytest

from dicom_node.review import scan_cache
from dicom_node.web.api import findings_file
from tests.marked_study import ABDOMEN_MM, CHEST_MM, LEVELS, MarkedStudy
from tests.storage.rows import table

CHEST, ABDOMEN = 1, 2
MISSING = "12 images were refused."


@pytest.fixture
def study(console, tmp_path):
    return MarkedStudy(tmp_path)


@pytest.fixture
def two_series(study):
    """Three lesions, of which both series show the one in T11."""
    study.add_series(CHEST_MM, ["T9", "T11"], attributes={"Manufacturer": "Acme", "StationName": "CT1"})
    study.add_series(ABDOMEN_MM, ["T11", "L2"], attributes={"Manufacturer": "Acme", "StationName": "CT1"})
    study.work()
    return study


def change(client, job, method, suffix, **body):
    path = f"/api/jobs/{job}/review"
    return client.request(method, path + suffix, json={"version": client.get(path).json()["version"], **body})


def judge(client, job, *verdicts):
    for number, verdict in enumerate(verdicts, 1):
        change(client, job, "PUT", f"/marks/{number}", verdict=verdict).raise_for_status()


def axial(client, job, level):
    place = {"plane": "axial", "x": 32, "y": 32, "z": LEVELS[level]}
    return client.get(f"/api/jobs/{job}/review/slice", params=place)


def test_the_series_of_a_study_share_one_review_with_each_lesion_once(two_series, reader):
    review = reader.get(f"/api/jobs/{CHEST}/review").json()
    assert review == reader.get(f"/api/jobs/{ABDOMEN}/review").json()
    assert {each["job"]: each["series_number"] for each in review["series"]} == {CHEST: 1, ABDOMEN: 2}
    assert [
        (mark["number"], mark["place"]["level"], {each["job"] for each in (mark, *mark["also_seen"])})
        for mark in review["marks"]
    ] == [(1, "T9", {CHEST}), (2, "T11", {CHEST, ABDOMEN}), (3, "L2", {ABDOMEN})]

    outlined = {
        (job, level): list(axial(reader, job, level).json()["outlines"])
        for job, level in ((CHEST, "T9"), (CHEST, "T11"), (ABDOMEN, "T11"), (ABDOMEN, "L2"), (CHEST, "T12"))
    }
    assert list(outlined.values()) == [["1"], ["2"], ["2"], ["3"], []]

    change(reader, CHEST, "PUT", "/marks/3", verdict="rejected").raise_for_status()
    stale = reader.put(f"/api/jobs/{ABDOMEN}/review/marks/3", json={"version": review["version"]})
    assert "changed elsewhere" in stale.text
    assert reader.get(f"/api/jobs/{ABDOMEN}/review").json()["marks"][2]["verdict"] == "rejected"


def test_a_sign_off_is_answered_at_once_and_a_worker_makes_its_result(two_series, reader, monkeypatch):
    monkeypatch.setattr(findings_file, "SIGNED_WAIT_S", 0)
    judge(reader, CHEST, "accepted", "rejected")
    assert "no verdict yet: lesion 3 (L2" in change(reader, CHEST, "POST", "/sign-off").text
    judge(reader, ABDOMEN, "accepted", "rejected", "accepted")

    signed = change(reader, ABDOMEN, "POST", "/sign-off").json()
    assert (signed["signed"], signed["signed_by"]) == (True, "reader1")
    assert "already signed" in change(reader, CHEST, "POST", "/sign-off").text
    assert [line["group"] for line in reader.get("/api/record?by=scanner").json()] == ["Acme CT1"]
    # The automatic findings still hold the lesion that was rejected.
    assert reader.get(f"/api/jobs/{CHEST}/findings").status_code == 503
    two_series.wait(0)
    assert reader.get(f"/api/jobs/{CHEST}/review").json() == signed

    two_series.work()
    assert reader.get(f"/api/jobs/{CHEST}/review").json() == signed
    for job in (CHEST, ABDOMEN):
        findings = reader.get(f"/api/jobs/{job}/findings").json()
        assert (findings["signed_by"], [each["level"] for each in findings["lesions"]]) == (
            "reader1",
            ["T9", "L2"],
        )
    changed = change(reader, CHEST, "PUT", "/marks/2", verdict="accepted").json()
    assert (changed["signed"], changed["signed_by"]) == (False, "reader1")

    def listed(review):
        return [job["unsent_changes"] for job in reader.get(f"/api/jobs?review={review}").json()]

    assert (listed("open"), listed("signed")) == ([True, True], [])
    assert "Changed since sign-off" in reader.get("/").text
    change(reader, CHEST, "PUT", "/marks/2", verdict="rejected").raise_for_status()
    assert (listed("open"), listed("signed")) == ([], [False, False])


def test_a_shared_result_is_listed_as_the_studys(two_series, reader):
    rows = csv.DictReader(reader.get("/api/jobs.csv").content.decode("utf-8-sig").splitlines())
    assert [(row["id"], row["lesions"], row["shares_result_with"]) for row in rows] == [
        ("2", "3", "1"),
        ("1", "3", "2"),
    ]
    assert reader.get(f"/api/jobs/{CHEST}").json()["shares_result_with"] == [ABDOMEN]
    assert reader.get("/").text.count("3 lesions</strong>") == 1
    assert f'<a href="/jobs/{ABDOMEN}">job {ABDOMEN}</a>' in reader.get(f"/jobs/{CHEST}").text


def test_missing_images_are_shown_wherever_the_result_is(study, reader):
    study.add_series(CHEST_MM, missing_images=(MISSING,))
    study.work()
    for path in ("/", "/jobs/1", "/jobs/1/review", "/api/jobs", "/api/jobs.csv"):
        page = reader.get(path).text
        assert "INCOMPLETE" in page and MISSING in page and "T8-T12" in page, path


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"cut")])
def test_a_series_with_a_damaged_image_is_neither_shown_nor_signed(study, reader, damage):
    series = study.add_series(CHEST_MM, ["T9"])
    study.work()
    damage(study.stored_images(1)[7])
    judge(reader, 1, "accepted")
    for answer in (
        reader.get("/api/jobs/1/review/scan"),
        axial(reader, 1, "T9"),
        change(reader, 1, "POST", "/sign-off"),
    ):
        assert (answer.status_code, "missing or damaged" in answer.json()["detail"]) == (409, True)

    study.send(series.files)
    study.work()
    assert list(axial(reader, 1, "T9").json()["outlines"]) == ["1"]
    assert change(reader, 1, "POST", "/sign-off").json()["signed"]


def test_damaged_findings_are_not_served_but_made_again(study, reader):
    study.add_series(CHEST_MM, ["T9"])
    study.work()
    sound = reader.get("/api/jobs/1/findings").raise_for_status().content
    (result,) = table(study.database, "results")
    (study.stores.files.root / result.folder / "findings.json").write_bytes(sound.replace(b"T9", b"T8"))
    answer = reader.get("/api/jobs/1/findings")
    assert (answer.status_code, "is being made again" in answer.text) == (503, True)
    study.work()
    assert reader.get("/api/jobs/1/findings").content == sound


def test_diffuse_sclerosis_is_listed_reviewed_and_signed_by_vertebra(study, reader):
    diffuse = ["T9", "T10", "T11", "T12"]
    study.add_series(CHEST_MM, diffuse, diffuse=diffuse)
    study.add_series(ABDOMEN_MM, ["T11", "T12", "L2"], diffuse=diffuse)
    study.work()

    def involved(rows, name):
        return [row[name] for row in rows if row["involved_percent"]]

    assert '<strong class="warn">Diffuse sclerosis</strong> in T9-T12' in reader.get("/").text
    review = reader.get(f"/api/jobs/{CHEST}/review").json()
    assert [mark["site"] for mark in review["marks"]] == ["L2, left body"] + [
        f"{level}, diffuse sclerosis" for level in diffuse
    ]
    assert involved(review["vertebrae"], "name") == [*diffuse, "L2"]

    judge(reader, CHEST, "rejected", "rejected", "accepted", "accepted", "accepted")
    signed = change(reader, CHEST, "POST", "/sign-off").json()
    study.build()
    said = reader.get(f"/api/jobs/{CHEST}/findings").json()
    assert involved(signed["vertebrae"], "name") == involved(said["vertebrae"], "level") == diffuse[1:]
    assert reader.get(f"/api/jobs/{CHEST}").json()["diffuse_in"] == "T10-T12"
    (line,) = reader.get("/api/record").json()
    assert (line["reported"], line["accepted"]) == (1, 0)


def test_a_scan_that_a_worker_cached_is_shown_without_decoding_and_looks_the_same(console, reader, tmp_path):
    study = MarkedStudy(tmp_path, review={"cache_gb": 0.01})
    study.has_console = True
    study.add_series(CHEST_MM, ["T9"])
    study.add_series(ABDOMEN_MM, ["L2"])
    study.work()

    def shown():
        overview = reader.get(f"/api/jobs/{ABDOMEN}/review/overview.png").raise_for_status()
        return axial(reader, ABDOMEN, "L2").raise_for_status().json(), overview.content

    store = console.stores.files.root
    hidden = store.rename(tmp_path / "out-of-reach")
    from_worker = shown()
    hidden.rename(store)
    scan_cache.evict(console.stores.scratch, [ABDOMEN])
    assert shown() == from_worker
