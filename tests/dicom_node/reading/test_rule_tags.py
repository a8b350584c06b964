"""Tag rules on the order's attributes."""

import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from dicom_node.config.choice_rules import ChoiceRules
from dicom_node.reading.headers.files import read_header
from dicom_node.results.elements import item_of
from tests.tiny_ct import tiny_series


def code(value, meaning):
    return item_of(CodeValue=value, CodingSchemeDesignator="99LOCAL", CodeMeaning=meaning)


@pytest.fixture(scope="module")
def tags(tmp_path_factory):
    requests = [
        item_of(
            RequestedProcedureDescription="CT chest", ScheduledProtocolCodeSequence=[code("P7", "Staging")]
        ),
        item_of(RequestedProcedureDescription="CT abdomen", ReasonForTheRequestedProcedure="PSA erhöht"),
    ]
    order = {"RequestAttributesSequence": requests, "ProcedureCodeSequence": [code("CTCAP", "Trunk")]}
    series = tiny_series(tmp_path_factory.mktemp("ct") / "ct", 2, SpecificCharacterSet="ISO_IR 192", **order)
    return read_header(series.files[0]).tags


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        ({"RequestedProcedureDescription": "^CT abdomen$"}, True),
        ({"RequestedProcedureDescription": "chest.*abdomen"}, False),
        ({"ProcedureCodeSequence": "^(CTCAP|CTSPINE)$"}, True),
        ({"ProcedureCodeSequence": "^CTC$"}, False),
        ({"scheduledprotocolcodesequence": "staging", "ReasonForTheRequestedProcedure": "erhöht"}, True),
        ({"RequestAttributesSequence": "^P7$"}, True),
        ({"RequestAttributesSequence": "CTCAP"}, False),
        ({"RequestingService": "."}, False),
    ],
)
def test_a_rule_sees_each_value_of_the_order(tags, rule, matches):
    assert (ChoiceRules(only=[rule]).reason_to_skip(tags) is None) is matches


def test_a_broken_order_does_not_cost_the_image(tmp_path):
    file = tiny_series(tmp_path / "ct", 2).files[0]
    dataset, tag = pydicom.dcmread(file), Tag("RequestAttributesSequence")
    dataset[tag] = RawDataElement(tag, "SQ", 6, b"broken", 0, False, True)
    dataset.save_as(file)
    header = read_header(file)
    assert (header.damage, "RequestAttributesSequence" in header.tags) == (None, False)
