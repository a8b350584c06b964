"""The node's reference pages say what the code does, and the manual's links resolve."""

import json
import re
from functools import reduce
from pathlib import Path

from pydicom.uid import UID

from dicom_node.config.destination import Destination
from dicom_node.config.loading import keys
from dicom_node.config.object_kinds import DEFAULT_KINDS, SOP_CLASS_UIDS
from dicom_node.config.settings import Settings
from dicom_node.config.web_server import WebServer
from dicom_node.delivery.http_post import read_http_status
from dicom_node.delivery.messages import Conclusion
from dicom_node.delivery.mllp import ACKNOWLEDGEMENTS
from dicom_node.delivery.statuses import read_status
from dicom_node.intake.storage_scp import StoreStatus
from dicom_node.network import presentation_contexts
from dicom_node.network.application_entity import application_entity
from dicom_node.network.commitment import Failure
from dicom_node.reading.formats import CT_SOP_CLASSES, TRANSFER_SYNTAXES
from dicom_node.runtime.stores import open_stores
from dicom_node.web.monitoring.metrics import NodeCollector
from storage.queues.deliveries import MAX_REFUSALS
from storage.states import State

ROOT = Path(__file__).parents[3]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def rows(name, heading=None):
    """The cells of each table row of a page, or of one section, without the tables' heads."""
    text = page(name) if heading is None else page(name).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    body = re.sub(r"^\|.*\n\| ---.*\n", "", text, flags=re.MULTILINE)
    return [line[2:-2].split(" | ") for line in body.splitlines() if line.startswith("| ")]


def named(uids):
    return [[UID(uid).name, uid] for uid in uids]


def test_the_conformance_statement_lists_the_classes_and_syntaxes_in_use():
    assert rows("conformance.md", "Classes analysed") == named(CT_SOP_CLASSES)
    assert set(CT_SOP_CLASSES) <= presentation_contexts.STORAGE_CLASSES
    assert rows("conformance.md", "Transfer syntaxes accepted for CT") == named(TRANSFER_SYNTAXES)
    assert rows("conformance.md", "Transfer syntaxes proposed") == named(
        presentation_contexts.RESULT_SYNTAXES
    )
    assert rows("conformance.md", "Classes created and sent") == [
        [UID(uid).name, uid, f"`{kind}`", "yes" if kind in DEFAULT_KINDS else "no"]
        for kind, uid in SOP_CLASS_UIDS.items()
    ]


def test_the_conformance_statement_gives_the_statuses_and_limits_in_use():
    assert [int(row[0], 16) for row in rows("conformance.md", "Statuses returned")] == list(StoreStatus)
    for statuses, meaning, _ in rows("conformance.md", "Statuses understood"):
        assert {read_status(int(status, 16)).name.lower() for status in statuses.split(", ")} == {meaning}
    assert f"tried {MAX_REFUSALS} times" in page("conformance.md")
    stated, settings = dict(rows("conformance.md", "Associations")), Settings()
    assert stated["AE title and port, by default"] == f"{settings.ae_title}, {settings.port}"
    assert stated["Largest PDU received"] == f"{application_entity(settings).maximum_pdu_size} bytes"
    assert stated["Associations accepted at once, by default"] == str(settings.limits.associations)
    source = "".join(path.read_text("utf-8") for path in (ROOT / "dicom_node/intake").glob("*.py"))
    assert {key for key in stated if key[0].isdigit()} == set(re.findall(r"\((\d, \d, \d)\)\)", source))


def test_the_codes_of_the_other_protocols_are_those_in_use():
    assert [int(row[0], 16) for row in rows("conformance.md", "Storage commitment")] == list(Failure)
    for statuses, meaning, *_ in rows("delivery.md", "STOW-RS"):
        taken_as = {read_http_status(int(status)).name for status in statuses.split(", ")}
        assert taken_as == {meaning.upper().replace(" ", "_")}
    hl7 = rows("delivery.md", "HL7")
    assert [row[0].strip("`") for row in hl7 if row[0].startswith("`")] == list(Conclusion)
    stated = {code: row[1] for row in hl7 for code in row[0].split(", ") if len(code) == 2}
    assert stated == {code: answer.name.lower() for code, answer in ACKNOWLEDGEMENTS.items()}


def test_every_setting_is_documented_with_its_default():
    names = list(keys(Settings))
    for name in names:
        is_table = any(other.startswith(f"{name}.") for other in names)
        key = name.rpartition(".")[2]
        # The settings that several kinds of table share are given once, for a peer.
        if key in Destination.model_fields:
            name = f"peers.NAME.{key}"
        elif name.startswith("webhooks.") and key in WebServer.model_fields:
            name = f"peers.NAME.dicomweb.{key}"
        assert is_table or f"`{name}`" in page("configuration.md")
    defaults = Settings().model_dump(mode="json")
    for name, default, _ in rows("configuration.md"):
        assert name.strip("`") in names
        if default.startswith("`") and "NAME" not in name:
            assert reduce(dict.get, name.strip("`").split("."), defaults) == json.loads(default.strip("`"))


def test_every_state_and_metric_is_documented(tmp_path):
    stores = open_stores(Settings(data=tmp_path))
    stores.database.migrate()
    for name in (*State, *(metric.name for metric in NodeCollector(Settings(), stores, []).collect())):
        assert re.search(f"`{name}(_total)?`", page("operations.md")), name


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    def anchors(path):
        headings = re.findall(
            r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", path.read_text("utf-8")), re.MULTILINE
        )
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for source in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text("utf-8")):
            target = source.parent / name if name else source
            assert target.exists() and (not anchor or anchor in anchors(target)), (source.name, name, anchor)
