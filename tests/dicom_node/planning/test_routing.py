"""Which results a destination takes, and what it must be told all the same."""

import pytest

from dicom_node.delivery.resend import CannotResend, resend_result
from dicom_node.planning.body_part import names_head_or_limb
from tests.dicom_node.planning.bench import PACS, Bench
from tests.storage.rows import entries, table
from tests.tiny_ct import tiny_series

NO_SPINE = "no spine was found in the scan"


def taking(tmp_path, hold=False, **choice):
    return Bench(tmp_path / "data", peers={"pacs": PACS | choice}, review={"hold": hold})


@pytest.fixture
def ct(tmp_path, study):
    return tiny_series(tmp_path / "ct", 10, **study)


def delivery(node):
    (only,) = {each.state for entry in entries(node.database) for each in entry.deliveries}
    return only


def resend(node, *to):
    with node.database.writing() as connection:
        return resend_result(connection, node.planner.settings, entries(node.database)[0], to)


def test_a_destination_for_findings_gets_none_without_until_a_revision_has_some(tmp_path, ct):
    node = taking(tmp_path, outcomes=["findings"])
    node.lesions = 0
    node.send(ct.files[:-1])
    assert (node.finish(), node.states(), delivery(node)) == ([], ["done"], "withheld")
    with pytest.raises(CannotResend, match="no destination"):
        resend(node)
    node.lesions = 1
    node.send(ct.files[-1:])
    assert (node.finish(), node.withdrawn, node.current.input["earlier_ids"]) == ([node.current.id], [], [])


def test_it_learns_that_its_findings_are_gone_even_if_a_revision_was_never_sent(tmp_path, ct):
    node = taking(tmp_path, outcomes=["findings"])
    node.send(ct.files[:-2])
    (positive,) = node.finish()
    node.lesions = 0
    node.send(ct.files[-2:-1])
    node.wait(10_000)
    node.analyse()
    node.send(ct.files[-1:])
    assert (node.finish(), node.withdrawn) == ([node.current.id], [positive])
    assert [row.outcome for row in table(node.database, "results")] == ["findings", *["no_findings"] * 2]


def test_findings_that_a_reader_rejected_under_hold_never_reach_it(tmp_path, ct):
    node = taking(tmp_path, hold=True, outcomes=["findings"])
    node.send(ct.files)
    assert (node.finish(), node.states()) == ([], ["unsigned"])
    node.lesions = 0
    node.sign_off(1)
    assert (node.finish(), node.withdrawn, node.states()) == ([], [], ["done"])


def test_a_destination_for_signed_results_keeps_one_until_the_next_is_signed(tmp_path, ct):
    node = taking(tmp_path, signed_only=True)
    node.send(ct.files[:-1])
    assert (node.finish(), node.states(), delivery(node)) == ([], ["done"], "withheld")
    with pytest.raises(CannotResend, match="pacs takes only signed results"):
        resend(node, "pacs")
    node.sign_off(1)
    (signed,) = node.finish()
    node.send(ct.files[-1:])
    assert (node.finish(), node.withdrawn, node.states()) == ([], [], ["unsigned"])
    node.sign_off(1)
    assert (node.finish(), node.withdrawn, node.states()) == ([node.current.id], [signed], ["done"])


def test_it_does_not_keep_a_signed_negative_that_may_be_false(tmp_path, ct):
    node = taking(tmp_path, signed_only=True)
    node.lesions = 0
    node.send(ct.files[:-1])
    node.finish()
    node.sign_off(1)
    (signed,) = node.finish()
    node.lesions = 1
    node.send(ct.files[-1:])
    assert (node.finish(), node.withdrawn) == ([], [signed])


def test_a_head_is_recorded_and_not_sent_until_the_study_holds_a_chest_too(node, tmp_path, study):
    for name, thickness in (("thin", 1), ("thick", 2)):
        node.send(tiny_series(tmp_path / name, slice_mm=thickness, BodyPartExamined="HEAD", **study).files)
    assert (node.finish(NO_SPINE), node.current.reason, delivery(node)) == ([], NO_SPINE, "withheld")
    assert any("a head or a limb" in event.detail for event in table(node.database, "events"))
    node.send(tiny_series(tmp_path / "chest", from_mm=-300, BodyPartExamined="CHEST", **study).files)
    assert (node.finish(NO_SPINE), node.current.series_id) == ([node.current.id], 3)


def test_a_head_can_be_sent_on_request_or_by_choice(node, tmp_path, study):
    head, choosing = (
        tiny_series(tmp_path / "ct", BodyPartExamined="HEAD", **study),
        taking(tmp_path / "b", outcomes=["no_spine"]),
    )
    for each in (node, choosing):
        each.send(head.files)
    assert (node.finish(NO_SPINE), choosing.finish(NO_SPINE)) == ([], [1])
    assert (resend(node, "pacs"), node.deliver()) == (["pacs"], [1])


@pytest.mark.parametrize("doubt", ["too long", "cut off", "unreadable"])
def test_what_is_only_called_a_head_still_says_not_analysed(node, tmp_path, study, doubt):
    slices = 90 if doubt == "too long" else 6
    head = tiny_series(tmp_path / "ct", slices, slice_mm=5, BodyPartExamined="HEAD", **study)
    node.send(head.files, release=doubt != "cut off")
    node.wait(10_000)
    node.analyse(NO_SPINE, unreadable=doubt == "unreadable")
    assert (node.deliver(), node.current.outcome) == ([1], "not_analysed")


@pytest.mark.parametrize(
    ("part", "description", "plain"),
    [
        ("HEAD", "Kopf nativ", True),
        ("KNEE", "", True),
        ("", "CT HEAD W/O CONTRAST", True),
        ("", "Head^01_Head_Routine (Adult)", True),
        ("", "CT left ankle and foot", True),
        ("EXTREMITY", "CT knee", True),
        ("EXTREMITY", "Sarcoma staging", False),
        ("", "", False),
        ("", "CT WITH CONTRAST", False),
        ("", "Skull base to mid femur", False),
        ("", "Pancreatic head", False),
        ("", "Femoral head", False),
        ("", "Head и грудь", False),
        ("HEAD", "CT head and C-spine", False),
        ("HEAD", "Trauma^Head_Thorax_Abdomen", False),
        ("HEADNECK", "", False),
        ("CHEST", "CT head", False),
        ("SHOULDER", "", False),
    ],
)
def test_a_header_must_name_a_head_or_a_limb_and_nothing_else(part, description, plain):
    assert names_head_or_limb({"BodyPartExamined": part, "StudyDescription": description}) is plain
