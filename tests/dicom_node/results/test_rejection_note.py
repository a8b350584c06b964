import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import pydicom
import pytest

from dicom_node.config.object_kinds import SOP_CLASS_UIDS, ObjectKind
from dicom_node.reading.scan import NoScan, read_scan
from dicom_node.results.dicom.rejection_note import ForeignObject, build_rejection_note
from dicom_node.results.document.result_document import ResultDocument
from tests.dicom_node.results.examples import findings_of, noise, saved, scanned, sent
from tests.dicom_node.results.validators import dciodvfy_errors, pixelmed_errors


@pytest.fixture(scope="module")
def result(example):
    return sent(*example)


def note_for(result, objects=None, *, wrong_patient=False):
    return build_rejection_note(
        result.document, objects or result.objects, wrong_patient=wrong_patient, at=1.8e9
    )


@pytest.mark.parametrize(("wrong_patient", "code"), [(False, "113037"), (True, "113038")])
def test_the_note_is_valid_and_names_exactly_the_results_objects(result, wrong_patient, code, tmp_path):
    (path,) = saved(tmp_path, [note_for(result, wrong_patient=wrong_patient)]).values()
    assert dciodvfy_errors(path) == pixelmed_errors(path) == []
    note = pydicom.dcmread(path)
    assert note.ConceptNameCodeSequence[0].CodeValue == code
    assert (
        note.SeriesDescription.startswith("WITHDRAWN")
        and ("WRONG PATIENT" in note.SeriesDescription) is wrong_patient
    )
    listed = [item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in note.ContentSequence[1:]]
    assert sorted(listed) == sorted(each.sop_uid for each in result.objects)
    (evidence,) = note.CurrentRequestedProcedureEvidenceSequence
    assert {
        (series.SeriesInstanceUID, item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID)
        for series in evidence.ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    } == {(each.series_uid, each.sop_class_uid, each.sop_uid) for each in result.objects}
    with pytest.raises(NoScan, match="spinecad's own"):
        read_scan([path])


def test_no_source_image_or_series_is_anywhere_in_the_note(result, example):
    content, source = note_for(result).content, example[0].source
    assert source.dataset.StudyInstanceUID.encode() in content
    uids = [source.dataset.SeriesInstanceUID, *(each.header.sop_instance_uid for each in source.slices)]
    assert [uid for uid in uids if uid.encode() in content] == []


def test_an_object_that_is_not_the_results_own_is_refused(result, example):
    image, own = example[0].source.dataset, result.objects[0]
    foreign = [
        replace(own, sop_class_uid=image.SOPClassUID),
        replace(own, sop_uid=image.SOPInstanceUID),
        replace(own, series_uid=image.SeriesInstanceUID),
        replace(own, sop_class_uid=SOP_CLASS_UIDS[ObjectKind.PICTURES], sop_uid=image.SOPInstanceUID),
        sent(*example, [ObjectKind.SR]).objects[0],
    ]
    for stored in foreign:
        with pytest.raises(ForeignObject):
            note_for(result, [*result.objects, stored])


def test_a_note_sent_again_is_the_same_object_and_another_note_is_not(result):
    stored = replace(result, document=ResultDocument.decode(result.document.encode()))
    assert note_for(stored, result.objects[::-1]) == note_for(result)
    notes = [note_for(result), note_for(result, result.objects[:1]), note_for(result, wrong_patient=True)]
    assert len({note.sop_uid for note in notes}) == 3


def test_the_note_is_filed_under_the_patient_whom_the_result_named(tmp_path):
    patient = {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Иванов^Иван", "PatientID": "wrong"}
    scan = scanned(noise(), tmp_path, **patient)
    note = pydicom.dcmread(BytesIO(note_for(sent(scan, findings_of(scan.volume), [ObjectKind.SR])).content))
    assert {keyword: note[keyword].value for keyword in patient} == patient


def test_documents_and_notes_need_no_heavy_library():
    imports = "import sys, dicom_node.results.format_1, dicom_node.results.dicom.rejection_note"
    code = f"{imports}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"highdicom", "scipy", "SimpleITK", "torch"} & set(modules.split())
