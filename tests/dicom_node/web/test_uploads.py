import pytest
from pydicom import Dataset, dcmread, uid

from tests.console import protected, zipped
from tests.dicom_node.intake.inbox_traffic import MR, index, losses, sop_uid
from tests.dicom_node.reading.variants import transcode
from tests.tiny_ct import tiny_series

STOW = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=edge'}


@pytest.fixture
def series(tmp_path):
    return tiny_series(tmp_path / "ct", 3)


def related(*contents):
    parts = (b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + content + b"\r\n" for content in contents)
    return b"".join(parts) + b"--edge--\r\n"


def in_inbox(console):
    """The objects' bytes, and whether their transfer ended in good order."""
    assert not list(console.stores.scratch.iterdir())
    arrivals, releases = console.stores.inbox.waiting()
    assert {arrival.sender for arrival in arrivals} <= {"upload:reader1"}
    return [arrival.path.read_bytes() for arrival in arrivals], bool(releases)


@pytest.mark.parametrize("form", ["zip", "zip in a form", "files"])
def test_an_upload_reaches_the_inbox_unchanged_and_without_what_is_not_dicom(console, reader, series, form):
    contents, archive = (
        [file.read_bytes() for file in series.files],
        zipped(series.files, **{"../note.txt": "a"}),
    )
    files = [archive] if form == "zip in a form" else [*contents, b"a note"]
    body = {"content": archive} if form == "zip" else {"files": [("file", ("../x", each)) for each in files]}
    answer = reader.post("/api/uploads", **body).json()
    released = {"taken": 3, "series_uids": [series.uid], "passed_over": 1, "failed": 0, "reasons": []}
    assert answer.items() >= released.items()
    assert in_inbox(console) == (contents, True)


def test_an_upload_that_is_refused_leaves_nothing(console, reader, series):
    one = series.files[0].read_bytes()
    for body, status, why in (
        ({"content": bytes(1_000_001)}, 413, "0.001 GB"),
        ({"content": iter([bytes(600_000)] * 2)}, 413, "0.001 GB"),
        ({"content": zipped(series.files, zeros=bytes(2_000_000))}, 413, "GB when unpacked"),
        ({"content": zipped(series.files, **dict.fromkeys("abcdefghijklmnopqr", ""))}, 413, "20 files when"),
        ({"files": [("file", one)] * 21}, 413, "20 files"),
        ({"content": zipped([], note="")[:-40]}, 400, "incomplete zip"),
        ({"content": protected(zipped(series.files))}, 400, "password"),
        ({"content": zipped([], **{"inner.zip": zipped([])})}, 400, "zip inside a zip"),
        ({"files": {"file": ("photo.jpg", b"JFIF")}}, 400, "photo.jpg is not a DICOM file"),
        ({"files": [("file", b"a note")] * 5}, 400, "; and 2 more files"),
        ({"content": related(one, one)[:-30], "headers": STOW}, 400, "ends before"),
        ({"content": b"--edge\r\n\0\0", "headers": STOW}, 400, "not valid multipart"),
    ):
        answer = reader.post("/api/uploads", **body)
        assert (answer.status_code, why in answer.text) == (status, True), answer.text
        assert in_inbox(console) == ([], False)
    console.stores.inbox.reserve_bytes = 10**18
    assert reader.post("/api/uploads", content=one).status_code == 507


def test_a_damaged_member_is_named_and_noted_as_a_loss(console, reader, series):
    archive = bytearray(zipped(series.files))
    archive[100] ^= 0xFF
    answer = reader.post("/api/uploads", content=bytes(archive)).json()
    assert (answer["taken"], answer["reasons"]) == (2, ["DICOM/00001.dcm is damaged in the zip"])
    index(console.stores)
    assert losses(console.stores) == [(series.uid, "", "damaged")]


def test_what_cannot_be_unpacked_is_named_and_the_rest_is_taken(console, reader, series, tmp_path):
    other = tiny_series(tmp_path / "other", 2)
    files = {
        "locked.zip": protected(zipped(other.files)),
        "empty.zip": b"",
        "._empty.zip": b"\0\5\26\7",
        "Søren.zip": protected(zipped(series.files), members=1),
        "mac.zip": zipped([], **{"Ma_ller.dcm": ""}).replace(b"Ma_ller", "Müller".encode()),
    }
    answer = reader.post("/api/uploads", files=[("file", each) for each in files.items()]).json()
    assert answer["taken"] == 2
    assert [reason.partition(":")[0] for reason in answer["reasons"]] == [
        "locked.zip is protected by a password",
        "empty.zip is a damaged or incomplete zip",
        "Søren.zip/DICOM/00001.dcm is protected by a password",
        "mac.zip/Müller.dcm is empty",
    ]
    index(console.stores)
    assert set(losses(console.stores)) == {(series.uid, "", "damaged")}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: whole[:-40],
        lambda whole: bytes(8) + whole,
        lambda whole: zipped([], **{"in.zip": whole}),
    ],
    ids=["cut short", "zeroed at its start", "in another zip"],
)
def test_the_images_of_a_zip_that_cannot_be_opened_are_lost_to_their_own_series(
    console, reader, tmp_path, spoil
):
    # These images are longer than the start of a member that is read.
    series = tiny_series(tmp_path / "ct", 3, side=256)
    sound = [series.files[0], tiny_series(tmp_path / "other", 2).files[1]]
    files = {"part1.zip": zipped(sound), "part2.zip": spoil(zipped(series.files[1:]))}
    answer = reader.post("/api/uploads", files=[("file", each) for each in files.items()]).json()
    assert (answer["taken"], answer["failed"]) == (2, 1)
    index(console.stores)
    assert losses(console.stores) == [(series.uid, sop_uid(file), "damaged") for file in series.files[1:]]


def test_an_upload_says_how_many_of_its_images_were_already_here(console, reader, series):
    for files, known in ((series.files[:2], 0), (series.files, 2), (series.files, 3)):
        (study,) = reader.post("/api/uploads", content=zipped(files)).json()["studies"]
        assert [(each["taken"], each["already_here"]) for each in study["series"]] == [(len(files), known)]
        index(console.stores)


def test_the_empty_files_of_a_folder_are_failures_of_that_folders_series(console, reader, series, tmp_path):
    other = tiny_series(tmp_path / "other", 2)
    files = {f"a/IM{number}": file.read_bytes() for number, file in enumerate(series.files)} | {"a/IM0": b""}
    files |= {f"b/IM{number}": file.read_bytes() for number, file in enumerate(other.files)}
    answer = reader.post("/api/uploads", files=[("file", each) for each in files.items()]).json()
    assert (answer["taken"], answer["failed"], answer["reasons"]) == (4, 1, ["a/IM0 is empty"])
    index(console.stores)
    assert losses(console.stores) == [(series.uid, "", "damaged")]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless], ids=["plain", "RLE"])
@pytest.mark.parametrize("attributes", [{}, MR], ids=["CT", "MR"])
def test_stow_rs_never_answers_200_for_part_of_a_file(console, reader, tmp_path, syntax, attributes):
    files = transcode(tiny_series(tmp_path / "sent", 2, **attributes).files, syntax)
    whole, cut = files[0].read_bytes(), files[1].read_bytes()[:-30]
    for contents, status in (([cut], 409), ([whole, cut], 202)):
        answer = reader.post("/dicomweb/studies", content=related(*contents), headers=STOW)
        (failed,) = Dataset.from_json(answer.json()).FailedSOPSequence
        assert (answer.status_code, failed.FailureReason) == (status, 0xC000)
        assert failed.ReferencedSOPInstanceUID == sop_uid(files[1])
    assert in_inbox(console)[0] == [whole]


def test_stow_rs_answers_for_each_object(console, reader, series, tmp_path):
    def stow(path, *contents):
        answer = reader.post(f"/dicomweb/studies{path}", content=related(*contents), headers=STOW)
        assert answer.headers["content-type"] == "application/dicom+json"
        return answer.status_code, Dataset.from_json(answer.json())

    contents, other = [file.read_bytes() for file in series.files], tiny_series(tmp_path / "other", 1)
    status, answer = stow("", *contents)
    assert (status, {item.ReferencedSOPInstanceUID for item in answer.ReferencedSOPSequence}) == (
        200,
        series.sop_uids,
    )
    study = f"/{dcmread(series.files[0]).StudyInstanceUID}"
    status, answer = stow(study, contents[0], other.files[0].read_bytes())
    assert (status, {answer.FailedSOPSequence[0].ReferencedSOPInstanceUID}) == (202, other.sop_uids)
    status, answer = stow("", b"no object")
    assert (status, answer.OtherFailuresSequence[0].FailureReason) == (409, 0xC000)
    assert reader.post("/dicomweb/studies", content=contents[0]).status_code == 415
    assert in_inbox(console)[0] == [*contents, contents[0]]


def test_stow_rs_repeats_a_malformed_uid_without_logging_it(reader, series, caplog, recwarn):
    sound = sop_uid(series.files[0])
    malformed = f"{sound[:-3]}.0x"
    content = series.files[0].read_bytes().replace(sound.encode(), malformed.encode())
    answer = reader.post("/dicomweb/studies", content=related(content), headers=STOW).json()
    (stored,) = answer["00081199"]["Value"]
    assert stored["00081155"] == {"vr": "UI", "Value": [malformed]}
    assert stored["00081190"] == answer["00081190"] == {"vr": "UR"}
    assert malformed not in caplog.text + "".join(str(warning.message) for warning in recwarn)
