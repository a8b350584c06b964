from io import BytesIO

from pydicom import FileMetaDataset, uid

from dicom_node.results.elements import item_of
from dicom_node.results.sequence_encoding import with_encoded_sequences


def written(dataset):
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def test_a_dataset_is_written_with_the_bytes_that_pydicom_gives_it():
    shared = item_of(CodeMeaning="Läsion", CodeValue="Läsion", GraphicData=[0.5, 2])
    items = [item_of(TextValue=text, ConceptNameCodeSequence=[shared]) for text in ("odd", "even", "odd")]
    dataset = item_of(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.ComprehensiveSRStorage,
        SOPInstanceUID="1.2.3",
        ContentSequence=[item_of(ContentSequence=items), item_of(), item_of(ContentSequence=[])],
        BitsAllocated=8,
        PixelData=b"\0\1",
    )
    dataset.file_meta = FileMetaDataset(item_of(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    assert written(with_encoded_sequences(dataset)) == written(dataset)
