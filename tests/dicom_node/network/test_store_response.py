import pytest
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode

from dicom_node.network.store_response import store_response_bytes


@pytest.mark.parametrize(("instance_uid", "status"), [("1.2.3", 0), ("1.2.34", 0xA700)])
def test_a_response_has_the_bytes_that_pynetdicom_gives_it(instance_uid, status):
    response, message = C_STORE(), C_STORE_RSP()
    response.AffectedSOPClassUID, response.AffectedSOPInstanceUID = "1.2.840.10008.5.1.4.1.1.2", instance_uid
    response.MessageIDBeingRespondedTo, response.Status = 65535, status
    message.primitive_to_message(response)
    assert store_response_bytes(response) == encode(message.command_set, True, True)
