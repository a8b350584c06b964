import time
import warnings
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pydicom
import pytest
from pydicom.data import get_charset_files

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.config.peers import Peer
from dicom_node.config.settings import Settings
from dicom_node.delivery import c_store
from dicom_node.reading.headers.files import read_header
from dicom_node.reading.scan import read_scan
from dicom_node.results.dicom.rejection_note import build_rejection_note
from dicom_node.results.document.result_document import SignOff
from dicom_node.results.result_file import ResultFile
from dicom_node.results.stored import describe
from tests.dicom_node.reading.variants import as_datasets, item, save, set_raw
from tests.dicom_node.results.examples import findings_of, noise, scanned, sent, three_balls, written
from tests.dicom_node.results.validators import dciodvfy_errors
from tests.peers import dcmtk
from tests.peers.network import private_network, wait_for

KATAKANA = "ﾔﾏﾀﾞ ﾀﾛｳ".encode("shift_jis")
CYRILLIC = "Иванов^Иван".encode("iso8859_5")
MATCHED = ("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber")


def bytes_of(path, keyword):
    return pydicom.dcmread(path).get_item(keyword).value.rstrip(b" ")


def character_set_of(path):
    terms = pydicom.dcmread(path).SpecificCharacterSet
    return terms if isinstance(terms, str) else "\\".join(terms)


def results_of(folder, raw=(), kinds=(ObjectKind.SEG, ObjectKind.SR), sign_off=None, **attributes):
    volume = noise()
    outlines = three_balls(volume)[:1]
    sources = as_datasets(volume, **attributes)
    for source in sources:
        for keyword, value in dict(raw).items():
            set_raw(source, keyword, value)
        # Otherwise pydicom would convert the raw values to the new character set as it writes them.
        source.set_original_encoding(False, True, source._character_set)
    scan = read_scan(save(sources, folder / "ct"))
    # A warning would put the flawed value, which may be patient data, into the log.
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "(Invalid value|The value length).* VR UI|Failed to decode")
        return written(folder, scan, findings_of(scan.volume, outlines), kinds, sign_off=sign_off)


@pytest.mark.parametrize("sample", ["Arab", "Fren", "Greek", "H31", "H32", "Hbrw", "I2", "Russ", "X1", "X2"])
def test_a_name_keeps_its_character_set_and_its_letters(sample, tmp_path):
    original = pydicom.dcmread(get_charset_files(f"chr{sample}.dcm")[0])
    raw = {"PatientName": original.get_item("PatientName").value}
    paths = results_of(tmp_path, raw, SpecificCharacterSet=original.SpecificCharacterSet)
    for result in map(pydicom.dcmread, paths.values()):
        assert result.SpecificCharacterSet == original.SpecificCharacterSet
        assert result.get_item("PatientName").value == raw["PatientName"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("stated", "encoded", "text", "declared"),
    [
        ("ISO_IR 13", KATAKANA, "ﾔﾏﾀﾞ ﾀﾛｳ", "ISO_IR 13"),
        ("ISO_IR 13", "山田 ソ".encode("shift_jis"), "山田 ソ", "ISO_IR 13"),
        ("ISO 2022 IR 87", b"A\x1b$B;3ED\x1b(B", "A山田", r"\ISO 2022 IR 87"),
        (r"ISO_IR 13\ISO_IR 87", b"\xd4\x1b$B;3\x1b(J", "ﾔ山", r"ISO 2022 IR 13\ISO 2022 IR 87"),
        (r"\ISO 2022 IR 58", b"\x1b$)A\xcd\xf5", "王", r"\ISO 2022 IR 58"),
        ("GB18030", "乗㐀".encode("gb18030"), "乗㐀", "GB18030"),
        ("GB2312", b"\xcd\xf5", "王", "GBK"),
        ("ISO_IR 203", b"\xbcuvre", "Œuvre", "ISO_IR 203"),
        ("iso-ir 144", CYRILLIC, "Иванов^Иван", "ISO_IR 144"),
        ("ISO-8859-5", CYRILLIC, "Иванов^Иван", "ISO_IR 144"),
        ("UTF-8", "Zoë".encode(), "Zoë", "ISO_IR 192"),
        ("WINDOWS-1251", b"\xc8\x80", "ИЂ", "WINDOWS-1251"),
        ("ISO_IR 192", b"M\xfcller", "M\ufffdller", "ISO_IR 192"),
        ("UNHEARD OF", b" M\xfcller==", "Müller==", "ISO_IR 100"),
    ],
)
def test_what_a_pacs_matches_on_is_copied_byte_for_byte(tmp_path, stated, encoded, text, declared):
    raw = dict.fromkeys(MATCHED, encoded) | {"SpecificCharacterSet": stated.encode()}
    (path,) = results_of(tmp_path, raw, [ObjectKind.KOS]).values()
    assert read_header(tmp_path / "ct/000.dcm").identity.patient_name == text
    assert [bytes_of(path, keyword) for keyword in MATCHED] == [encoded] * 4
    assert character_set_of(path) == declared
    assert bytes_of(path, "SeriesDescription").startswith(b"spinecad: 1 lesion")


def test_katakana_reach_an_archive_unchanged_in_every_object_even_by_implicit_vr(tmp_path):
    raw = {"SpecificCharacterSet": b"ISO_IR 13", "PatientName": KATAKANA, "StudyDescription": KATAKANA}
    paths = results_of(tmp_path, raw, tuple(ObjectKind)).values()
    objects = [
        describe(ResultFile("", b"", sop_class_uid=pydicom.dcmread(path).SOPClassUID)) for path in paths
    ]
    with private_network(), dcmtk.StoreScp(tmp_path / "pacs", "+xi") as pacs:
        peer = Peer(ae_title="PACS", host="127.0.0.1", port=pacs.port)
        with c_store.connect(Settings(), peer, objects) as send:
            for stored, path in zip(objects, paths, strict=True):
                send(stored, path)
        wait_for(lambda: len(pacs.files()) == len(paths))
    for path in pacs.files():
        assert bytes_of(path, "PatientName") == bytes_of(path, "StudyDescription") == KATAKANA


@pytest.mark.parametrize(
    ("stated", "encoded", "reader", "declared"),
    [
        ("ISO_IR 144", CYRILLIC, "Петрова^Анна", "ISO_IR 144"),
        ("ISO_IR 144", b"Doe^Jo", "Müller^Zoë", "ISO_IR 192"),
        ("ISO_IR 144", CYRILLIC, "Müller^Анна", r"ISO 2022 IR 144\ISO 2022 IR 100"),
        ("ISO_IR 100", b"M\xfcller^Jo", "Wałęsa^Zoë", r"ISO 2022 IR 100\ISO 2022 IR 101"),
        ("ISO_IR 13", KATAKANA, "ｽｽﾞｷ A^鈴木", r"ISO 2022 IR 13\ISO 2022 IR 87"),
        (r"\ISO 2022 IR 87", b"\x1b$B;3ED\x1b(B^", "鈴木^Zoë", r"\ISO 2022 IR 87\ISO 2022 IR 100"),
        ("GBK", b"\xcd\xf5^", "홍^길동", "GB18030"),
    ],
)
def test_a_readers_name_is_written_beside_the_patients_bytes(tmp_path, stated, encoded, reader, declared):
    raw = {"SpecificCharacterSet": stated.encode(), "PatientName": encoded}
    path = results_of(tmp_path, raw, [ObjectKind.SR], SignOff(reader, "Site"))["sr"]
    assert (bytes_of(path, "PatientName"), character_set_of(path)) == (encoded, declared)
    with warnings.catch_warnings(action="ignore"):
        assert pydicom.dcmread(path).VerifyingObserverSequence[0].VerifyingObserverName == reader
    assert dciodvfy_errors(path) == []


def test_a_name_in_an_undeclared_character_set_keeps_its_bytes(tmp_path):
    paths = results_of(tmp_path, {"PatientName": b"M\xfcller^Jo"}, SpecificCharacterSet=None)
    assert pydicom.dcmread(paths["sr"]).get_item("PatientName").value.rstrip() == b"M\xfcller^Jo"
    assert dciodvfy_errors(paths["sr"]) == []


def test_flaws_are_mended_or_left_out_and_the_rest_is_kept(tmp_path):
    flaws = {
        "PatientBirthDate": b"1950.01.31",
        "StudyDate": b"20201345",
        "StudyTime": b"12:30:05",
        "PatientSex": b"U",
        "PatientAge": b"70",
        "PatientWeight": b"81.5",
        "StudyID": b"12345678901234567890",
        "ReferringPhysicianName": b"One\\Two",
        "SeriesNumber": b"-3",
        "SpacingBetweenSlices": b"-2.5",
        "LossyImageCompression": b"",
        "ClinicalTrialSponsorName": b"",
    }
    procedures = [
        item(CodeValue="1", CodeMeaning="No scheme"),
        item(CodeValue="2", CodingSchemeDesignator="99X"),
    ]
    procedures[1].CodeMeaning = "Whole"
    paths = results_of(
        tmp_path,
        flaws,
        tuple(ObjectKind),
        StudyDescription="CT CHEST",
        IssuerOfPatientID="HOSPITAL",
        IssuerOfAccessionNumberSequence=[item(LocalNamespaceEntityID="RIS", UniversalEntityID="half")],
        PatientIdentityRemoved="YES",
        ProcedureCodeSequence=procedures,
        AccessionNumber=None,
        FrameOfReferenceUID=None,
    )
    for path in paths.values():
        assert dciodvfy_errors(path) == []
        result = pydicom.dcmread(path)
        assert (result.PatientBirthDate, result.StudyTime, result.PatientWeight) == (
            "19500131",
            "123005",
            81.5,
        )
        assert (result.StudyDate, result.PatientSex, result.StudyID, result.AccessionNumber) == (
            "",
            "",
            "",
            "",
        )
        assert (result.StudyDescription, result.IssuerOfPatientID) == ("CT CHEST", "HOSPITAL")
        assert result.IssuerOfAccessionNumberSequence == [item(LocalNamespaceEntityID="RIS")]
        assert [code.CodeMeaning for code in result.ProcedureCodeSequence] == ["Whole"]
        assert "PatientAge" not in result


def test_what_a_pacs_matches_on_is_copied_even_when_it_is_invalid(tmp_path):
    identity = {
        "PatientID": b"P" * 70,
        "PatientName": b"no carets at all",
        "AccessionNumber": b"12345678901234567890",
        "StudyInstanceUID": b"1.2.03",
        "SeriesInstanceUID": b"1.2.04",
    }
    for path in results_of(tmp_path, identity, tuple(ObjectKind)).values():
        result = pydicom.dcmread(path)
        for keyword in identity.keys() - {"SeriesInstanceUID"}:
            assert result.get_item(keyword).value == identity[keyword]


@pytest.mark.parametrize(
    ("keyword", "flawed", "copied"),
    [
        ("ReferringPhysicianName", b"4711^Smith^John^^^Dr^MD", ""),
        ("ReferringPhysicianName", b"Smith^John^^^^^^", "Smith^John"),
        ("ReferringPhysicianName", b"Sm\xefth^John", ""),
        ("ReferringPhysicianName", "山田\u3000太郎^".encode(), "山田\u3000太郎^"),
        ("OtherPatientNames", b"A^B\\C^D^E^F^G^H", None),
        ("StudyTime", b"120000-130000", ""),
        ("StudyDescription", b"CT\r\nCHEST", None),
        ("TimezoneOffsetFromUTC", b"JST", None),
        ("TimezoneOffsetFromUTC", b"+2500", None),
        ("TimezoneOffsetFromUTC", b"+05:30", "+0530"),
    ],
)
def test_an_invalid_value_is_not_copied_into_a_result(tmp_path, keyword, flawed, copied):
    (path,) = results_of(tmp_path, {keyword: flawed}, [ObjectKind.KOS]).values()
    assert pydicom.dcmread(path).get(keyword) == copied
    assert dciodvfy_errors(path) == []


@pytest.mark.parametrize("offset", ["+1400", "-0930"])
def test_times_are_in_the_sources_zone(tmp_path, offset):
    began = datetime.now(UTC) - timedelta(seconds=1)
    paths = results_of(tmp_path, (), tuple(ObjectKind), SignOff("Jo", "Site"), TimezoneOffsetFromUTC=offset)
    scan = scanned(noise(), tmp_path / "withdrawn", TimezoneOffsetFromUTC=offset)
    earlier = sent(scan, findings_of(scan.volume), [ObjectKind.SR])
    note = build_rejection_note(earlier.document, earlier.objects, wrong_patient=False, at=time.time())
    for result in map(pydicom.dcmread, [*paths.values(), BytesIO(note.content)]):
        assert result.TimezoneOffsetFromUTC == offset
        times = [
            result.InstanceCreationDate + result.InstanceCreationTime,
            result.SeriesDate + result.SeriesTime,
        ]
        times += [each.VerificationDateTime for each in result.get("VerifyingObserverSequence", ())]
        for text in times:
            assert began <= datetime.strptime(text[:14] + offset, "%Y%m%d%H%M%S%z") <= datetime.now(UTC)


@pytest.mark.parametrize("sop_uid", [b"1.2.3.4", b"1.2." + b"3" * 72], ids=["shared", "and too long"])
def test_slices_that_share_a_uid_give_every_object_and_a_warning(tmp_path, sop_uid):
    paths = results_of(tmp_path, {"SOPInstanceUID": sop_uid}, tuple(ObjectKind))
    assert len(paths) == 6
    assert read_scan((tmp_path / "ct").iterdir()).notes[0].startswith("12 images have no SOP Instance UID of")


def test_a_broken_sequence_costs_only_itself(tmp_path):
    report = results_of(tmp_path, {"ProcedureCodeSequence": b"junk"})["sr"]
    with pytest.raises(OSError):
        pydicom.dcmread(tmp_path / "ct/000.dcm").get("ProcedureCodeSequence")
    assert dciodvfy_errors(report) == []
    assert "ProcedureCodeSequence" not in pydicom.dcmread(report)
