"""What a RIS and a webhook are told, of real documents, by real listeners."""

import json
import threading

import pytest
from pydicom.uid import generate_uid
from structlog.testing import capture_logs

from dicom_node.config.settings import Settings
from dicom_node.delivery.dispatcher import Dispatcher
from dicom_node.network.tls import tls_context
from dicom_node.results.document.result_document import SignOff
from dicom_node.results.stored import describe, put_files
from dicom_node.runtime.stores import open_stores
from dicom_node.service.check.transports import check_transports
from pipeline.findings import NotExamined
from storage import publishing
from storage.queues import deliveries, jobs, restored
from storage.records import results
from storage.records.studies import StudyTags
from tests.dicom_node.results import examples
from tests.peers.certificates import Authority
from tests.peers.listeners import HttpListener, MllpListener
from tests.storage import rows
from tests.storage.empty_database import create_tables

READER = SignOff("Lovelace^Ada", "Radiology")
PATIENT = {"PatientID": "ID-1", "AccessionNumber": "ACC-1", "StudyInstanceUID": generate_uid()}


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return examples.scanned(examples.noise(), tmp_path_factory.mktemp("ct") / "ct", **PATIENT)


class Node:
    """One study, whose results go to the destination "ris"."""

    def __init__(self, folder, scan, listener, settings=(), **more):
        if isinstance(listener, MllpListener):
            table = {"hl7": {"ris": {"host": "127.0.0.1", "port": listener.port, **more}}}
        else:
            table = {"webhooks": {"ris": {"url": f"{listener.url}/hooks/T0KEN?key=K3Y", **more}}}
        self.settings, self.scan, self.earlier = (
            Settings(data=folder / "data", **table, **dict(settings)),
            scan,
            [],
        )
        self.stores = open_stores(self.settings)
        self.database = self.stores.database
        create_tables(self.database)
        self.series_id = rows.queue_series(self.database)

    def publish(self, lesions=1, *, hold=False, sign_off=None, missing=(), **fields):
        volume, folder = self.scan.volume, f"results/{generate_uid()}/"
        findings = examples.findings_of(volume, [examples.ball(volume, (5, 20, 20), 4)] * lesions, **fields)
        revision = {"replaces": self.earlier, "reason": "more images arrived"} if self.earlier else {}
        document = examples.document_of(self.scan, findings, sign_off=sign_off, missing=missing, **revision)
        files = examples.files_of(document, [self.scan], ())
        put_files(self.stores, folder, files)
        with self.database.writing() as connection:
            jobs.enqueue(connection, self.series_id, folder, {}, rows.MODEL_CONFIG)
        self.result_id = rows.publish_next(
            self.database,
            ["ris"],
            await_sign_off=hold,
            input={"series": [{"series_id": self.series_id}], "patient_id": document.study["PatientID"]},
            document=document.encode(),
            folder=folder,
            objects=tuple(map(describe, files)),
            outcome=document.outcome.value,
            reader=sign_off and sign_off.reader,
        )
        self.earlier = [*self.earlier, examples.EarlierResult(document, [])]
        return json.loads(files[0].content)

    def withdraw(self):
        with self.database.writing() as connection:
            publishing.withdraw(
                connection, results.get_result(connection, self.result_id), wrong_patient=True
            )

    def deliver(self, tries=3):
        """Returns the job's state and reason."""
        may_send = threading.Event()
        may_send.set()
        for _ in range(tries):
            rows.pass_time(self.database, 60)
            Dispatcher("ris", self.settings, self.stores, may_send).step()
        (entry,) = rows.entries(self.database, id=self.series_id)
        return entry.state, entry.reason


@pytest.fixture
def ris():
    with MllpListener() as listener:
        yield listener


@pytest.fixture
def hook():
    with HttpListener() as listener:
        yield listener


def statuses(ris):
    """The order's status, the conclusion and its status, of each message."""
    return [(each["OBR.25"], each["OBX2.5"], each["OBX2.11"]) for each in ris.messages]


def text_of(message):
    return message.unescape(str(message.segments("OBX")[2](5))).replace("\r", "\n")


def posted(hook):
    return [json.loads(request.body) for request in hook.received]


def test_the_ris_follows_a_result_from_preliminary_to_final_corrected_and_withdrawn(tmp_path, scan, ris):
    node = Node(tmp_path, scan, ris, application="RIS", facility="WARD 7")
    said = node.publish()
    assert node.deliver() == ("done", None)
    for step in ({"lesions": 0}, {"sign_off": READER}, {"sign_off": READER, "lesions": 0}):
        node.publish(**step)
        assert node.deliver() == ("done", None)
    node.withdraw()
    node.deliver()
    assert statuses(ris) == [
        ("P", "findings", "P"),
        ("P", "no_findings", "P"),
        ("F", "findings", "F"),
        ("C", "no_findings", "C"),
        ("C", "wrong_patient", "W"),
    ]
    first, second, signed, _, withdrawal = ris.messages
    assert [str(first.segment("MSH")(at)) for at in (3, 5, 6, 9, 11, 12)] == [
        "SPINECAD",
        "RIS",
        "WARD 7",
        "ORU^R01^ORU_R01",
        "P",
        "2.5.1",
    ]
    assert [first[at] for at in ("PID.3", "OBR.3", "OBR.18", "OBX1.5", "OBX2.8")] == [
        "ID-1",
        "ACC-1",
        "ACC-1",
        PATIENT["StudyInstanceUID"],
        "A",
    ]
    assert text_of(first).startswith(f"{said['report_text']}\nNot reviewed by a reader.")
    assert text_of(second).startswith("REVISED") and text_of(withdrawal).startswith("WITHDRAWN")
    assert "Signed off by Ada Lovelace" in text_of(signed)
    assert all("Research use only" in text_of(each) for each in ris.messages)
    assert len({each["MSH.10"] for each in ris.messages}) == 5


@pytest.mark.parametrize(
    ("facts", "conclusion", "start"),
    [
        ({"reason": "no spine was found"}, ("not_analysed", "X"), "Automated analysis"),
        ({"missing": ["Only 6 of 10 images came."]}, ("incomplete", "P"), "INCOMPLETE: "),
        (
            {"not_examined": (NotExamined((-90, -80), "metal"),)},
            ("part_unexamined", "P"),
            "No sclerotic lesion found in the part",
        ),
    ],
)
def test_only_a_whole_examination_is_negative(tmp_path, scan, ris, facts, conclusion, start):
    node = Node(tmp_path, scan, ris)
    node.publish(0, **facts)
    node.deliver(1)
    assert statuses(ris) == [("P", *conclusion)] and text_of(ris.messages[0]).startswith(start)


@pytest.mark.parametrize(("family", "character_set"), [("Müller", "8859/1"), ("山田", "UNICODE UTF-8")])
def test_no_value_can_break_out_of_its_field(tmp_path, ris, family, character_set):
    odd = {
        "PatientID": "A|B^C~D&E",
        "AccessionNumber": "1\x1c\rOBX|9",
        "PatientName": f"{family}^Jo|e^^Dr^Jr",
    }
    scan = examples.scanned(examples.noise(), tmp_path / "ct", SpecificCharacterSet="ISO_IR 192", **odd)
    node = Node(tmp_path, scan, ris, character_set="8859/1")
    node.publish(0, reason="a\\.br\\b")
    assert node.deliver(1)[0] == "done"
    (message,) = ris.messages
    assert [str(segment[0]) for segment in message] == ["MSH", "PID", "OBR", "OBX", "OBX", "OBX"]
    assert (message["PID.3"], message["OBR.18"], message["MSH.18"]) == (
        "A|B^C~D&E",
        "1  OBX|9",
        character_set,
    )
    assert str(message.segment("PID")(5)) == f"{family}^Jo\\F\\e^^Jr^Dr" and "a\\.br\\b" in text_of(message)


@pytest.mark.parametrize(
    ("answer", "state", "why"),
    [
        (lambda message: message.create_ack("CA"), "done", None),
        (lambda message: message.create_ack("AE"), "refused", "ris: it answered the report with AE"),
        (lambda message: message.create_ack("AR"), "delivering", "ris: it answered the report with AR"),
        (lambda message: "MSH|^~\\&|\rMSA|AA|1", "delivering", "ris: it acknowledged another message"),
        (lambda message: "MSH", "delivering", "ris: its answer is not an HL7 acknowledgement"),
        (lambda message: "thanks", "delivering", "ris: its answer is not an HL7 acknowledgement"),
        (lambda message: None, "delivering", "ris: it did not acknowledge the report"),
    ],
)
def test_only_an_acknowledgement_of_this_message_delivers_it(
    tmp_path, scan, ris, monkeypatch, answer, state, why
):
    monkeypatch.setattr("storage.queues.deliveries.MAX_REFUSALS", 2)
    node, ris.answer = Node(tmp_path, scan, ris), answer
    node.publish()
    assert node.deliver(2) == (state, why)
    assert len(set(ris.blocks)) == 1


def test_a_withdrawal_waits_for_the_replacement_and_goes_only_if_that_is_refused(
    tmp_path, scan, ris, monkeypatch
):
    monkeypatch.setattr("storage.queues.deliveries.MAX_REFUSALS", 3)
    node = Node(tmp_path, scan, ris)
    node.publish()
    node.deliver(1)
    ris.answer = lambda message: message.create_ack("AE" if message["OBX2.5"] == "no_findings" else "AA")
    node.publish(0)
    node.deliver(8)
    assert [each[1] for each in statuses(ris)] == ["findings", *["no_findings"] * 3, "withdrawn"]


@pytest.mark.parametrize(("accession", "last"), [("ACC-1", "findings"), ("ACC-2", "wrong_patient")])
def test_a_withdrawal_is_not_the_last_word_on_an_order_that_has_another_studys_result(
    tmp_path, scan, ris, accession, last
):
    node = Node(tmp_path, scan, ris)
    first_study = node.publish() and node.result_id
    moved = {"StudyInstanceUID": generate_uid(), "AccessionNumber": accession}
    node.scan, node.earlier = examples.scanned(examples.noise(), tmp_path / "ct", **PATIENT | moved), []
    tags = StudyTags(moved["StudyInstanceUID"], patient_id="ID-1", accession=accession)
    node.series_id = rows.queue_series(node.database, "1.2", study=tags)
    node.publish()
    node.deliver(2)
    node.result_id = first_study
    node.withdraw()
    assert node.deliver() == ("done", None)
    assert [each[1] for each in statuses(ris)][:3] == ["findings", "findings", "wrong_patient"]
    assert statuses(ris)[-1][1] == last
    assert len({each["MSH.10"] for each in ris.messages}) == len(ris.messages)


def test_after_a_restore_a_withdrawal_is_kept_back_with_its_replacement(tmp_path, scan, ris):
    node = Node(tmp_path, scan, ris)
    node.publish()
    node.deliver(1)
    node.publish(0)
    with node.database.writing() as connection:
        restored.keep_back_waiting(connection)
    assert (node.deliver()[0], len(ris.messages)) == ("refused", 1)
    with node.database.writing() as connection:
        assert deliveries.resend_notes(connection, node.series_id, None) == ["ris"]
        deliveries.resend(connection, node.series_id, node.result_id, ["ris"])
    assert node.deliver() == ("done", None)
    assert [each[1] for each in statuses(ris)] == ["findings", "no_findings"]


def test_under_hold_the_ris_hears_nothing_until_the_sign_off(tmp_path, scan, ris):
    node = Node(tmp_path, scan, ris)
    node.publish(hold=True)
    assert (node.deliver(1)[0], ris.blocks) == ("unsigned", [])
    node.publish(sign_off=READER)
    assert (node.deliver(), statuses(ris)) == (("done", None), [("F", "findings", "F")])
    assert "REVISED" not in text_of(ris.messages[0])


def test_a_listener_is_waited_for_and_over_tls_must_prove_who_it_is(tmp_path, scan):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    real, impostor = (
        tls_context(Settings(tls=each.issue("ris") | {"ca": ours.file}).tls, server=True)
        for each in (ours, theirs)
    )
    listener = MllpListener(impostor)
    node = Node(tmp_path, scan, listener, {"tls": ours.issue("node")})
    node.publish()
    assert node.deliver(1)[1] == f"ris: cannot connect to 127.0.0.1:{listener.port}: Connection refused"
    assert [each.grade for each in check_transports(node.settings)] == ["FAILED"]
    with listener:
        assert "certificate verify failed" in node.deliver(1)[1]
    listener.tls = real
    with listener:
        assert node.deliver(1) == ("done", None)


def test_a_webhook_gets_findings_json_and_a_wrong_patients_withdrawal_comes_first(tmp_path, scan, hook):
    node = Node(tmp_path, scan, hook, secret="s3cret")
    said = node.publish()
    node.deliver(1)
    node.scan = examples.scanned(examples.noise(), tmp_path / "ct", **PATIENT | {"PatientID": "ID-2"})
    node.publish()
    assert node.deliver() == ("done", None)
    first, withdrawal, second = posted(hook)
    assert (first["findings"], first["accession"], first["status"]) == (said, "ACC-1", "preliminary")
    assert [
        (each["event"], each["conclusion"], each["patient_id"], each["replaces"])
        for each in (withdrawal, second)
    ] == [
        ("withdrawal", "wrong_patient", "ID-1", [first["id"]]),
        ("result", "findings", "ID-2", []),
    ]
    request = hook.received[0]
    assert (request.path, request.headers["X-Spinecad-Secret"]) == ("/hooks/T0KEN?key=K3Y", "s3cret")
    assert request.headers["Idempotency-Key"] == first["id"]


def test_a_webhook_is_not_redirected_and_its_secrets_are_shown_nowhere(tmp_path, scan, hook):
    node = Node(tmp_path, scan, hook, secret="s3cret")
    node.publish()
    with HttpListener() as elsewhere, capture_logs() as logs:
        for status in (307, 302, 401, 500, 400, None):
            hook.answer = lambda request, status=status: status and (status, b"", {"Location": elsewhere.url})
            assert node.deliver(1)[0] == "delivering"
            logs += check_transports(node.settings)
    shown = f"{logs} {rows.table(node.database, 'events')} {node.settings.webhooks['ris'].secret!r}"
    assert elsewhere.received == [] and "redirect" in shown
    assert not any(secret in shown for secret in ("s3cret", "T0KEN", "K3Y"))
