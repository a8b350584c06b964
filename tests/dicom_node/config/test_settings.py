import pytest

from dicom_node.config.loading import load_settings
from dicom_node.config.location import ConfigError, locate

PEERS = """
[peers.CT1]
ae_title = "CT1"
host = "127.0.0.2"
port = 104
[peers.ct2]
ae_title = "CT2"
host = "127.0.1.0/24"
[peers.pacs]
ae_title = "PACS"
host = "localhost"
port = 104
results = "All"
"""


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "spinecad.toml").write_text(text, encoding)
        return tmp_path / "spinecad.toml"

    return write


def test_with_no_configuration_the_node_is_on_loopback_and_keeps_everything():
    settings = load_settings()
    assert (settings.ae_title, str(settings.host), settings.port) == ("SPINECAD", "127.0.0.1", 11112)
    assert (str(settings.web.host), settings.retention.days, settings.route("CT1")) == ("127.0.0.1", None, [])


def test_options_win_over_variables_and_those_over_the_file(config, monkeypatch):
    file = config('port = 1\nae_title = "FILE"\n[workers]\ncount = 1\ntries = 1\n' + PEERS)
    for name, value in {
        "PORT": "2",
        "AE_TITLE": "ENV",
        "WORKERS__COUNT": "7",
        "PEERS__CT1__PORT": "9",
    }.items():
        monkeypatch.setenv(f"SPINECAD_{name}", value)
    settings = load_settings(file, port=3, workers={"count": None})
    assert (settings.port, settings.ae_title, settings.workers.count, settings.workers.tries) == (
        3,
        "ENV",
        7,
        1,
    )
    assert {name: peer.port for name, peer in settings.peers.items()} == {"CT1": 9, "ct2": None, "pacs": 104}


def test_paths_are_relative_to_the_file_for_the_node_and_for_the_queue_commands(
    config, tmp_path, monkeypatch
):
    file = config('data = "here"\r\n', "utf-8-sig")
    assert locate(file, None) == (load_settings(file).data, None) == (tmp_path / "here", None)
    monkeypatch.setenv("SPINECAD_DATA", "/env")
    assert locate(file, None)[0] == load_settings(file).data != tmp_path / "here"
    assert locate(file, tmp_path)[0] == load_settings(file, data=tmp_path).data == tmp_path


def test_results_go_back_to_a_known_sender_and_to_those_that_want_all(config):
    settings = load_settings(config(PEERS), send_to=["VIEWER@[::1]:4242", "PACS@localhost:104"])
    assert settings.route("CT1") == ["CT1", "pacs", "VIEWER"]
    assert settings.route("ct2") == settings.route("pacs") == ["pacs", "VIEWER"]
    assert "VIEWER" not in settings.senders
    assert load_settings(config("deliver = false" + PEERS)).route("CT1") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 104", "prot: no such setting. Did you mean 'port'?"),
        ("[retension]\ndays = 3", "retension: no such setting. Did you mean 'retention'?"),
        ("[workers]\ncuont = 3", "workers.cuont: no such setting. Did you mean 'count'?"),
        (
            "[workers]\ndeliver = false",
            "workers.deliver: no such setting here. It belongs above the first table",
        ),
        (PEERS + 'AETitle = "X"', "peers.pacs.AETitle: no such setting. Did you mean 'ae_title'?"),
        ("port = 70000", "port: Input should be less than or equal to 65535, not 70000"),
        ('ae_title = "SEVENTEEN_LETTERS"', "ae_title: an AE title is 1 to 16"),
        ('host = "0.0.0.0"', "host: listening on 0.0.0.0 needs a list of who may send"),
        ('[peers.a]\nhost = "localhost"', "peers.a.ae_title: is required"),
        ('[peers.a]\nae_title = "A"\nhost = "10.0.0.256"', "peers.a.host: '10.0.0.256' is not"),
        ('[peers.a]\nae_title = "A"\nhost = "pacs:104"', "peers.a.host: 'pacs:104' is not"),
        ('[peers.a]\nae_title = "A"\nhost = "a"\nresults = "all"', "peers.a: results = 'all' needs a port"),
        ('[peers.a]\nport = 1\ndicomweb.url = "http://a"', "peers.a: a peer that speaks more than DICOMweb"),
        ('[peers.a]\nae_title = "A"\nhost = "a"\ndeliver_by = "stow-rs"', "needs a dicomweb table"),
        ('[hl7.a]\nhost = "a"\nport = 1\n[webhooks.a]\nurl = "http://a"', "'a' is used in more than one"),
        ('[hl7]\nhost = "a"', "write each one as a table of its own, [hl7.NAME]"),
        ('[webhooks.a]\nurl = "http://a"\noutcome = ["findings"]', "Did you mean 'outcomes'?"),
        ('[webhooks.a]\nurl = "http://a"\nsecret = "a\\nb"', "secret: must be printable ASCII"),
        ('[peers.a.dicomweb]\nurl = "http://a"\ntoken = "a\\n"', "token: must be printable ASCII"),
        ('[[peers]]\nae_title = "A"', "peers: write each peer as a table of its own"),
        (PEERS + 'objects = ["rtstruct"]', "peers.pacs.objects.0: Input should be 'pictures', 'sr', 'seg'"),
        (PEERS + "tls = true", "peers.pacs.tls: needs a [tls] table"),
        ('[tls]\ncertificate = "a"\nkey = "b"\nca = "c"', "tls.key: Path does not point to a file"),
        ('[choice]\nskip = [{SeriesDescription = "("}]', "choice.skip.0: '(' is not a regular expression"),
        ("[retention]\ndays = 0", "retention.days: Input should be greater than 0"),
        ("port = ", "is not valid TOML"),
    ],
)
def test_an_error_names_the_key(config, text, message):
    with pytest.raises(ConfigError) as error:
        load_settings(config(text))
    assert message in str(error.value)


def test_a_mistyped_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("SPINECAD_DELIVR", "false")
    with pytest.raises(ConfigError, match="Did you mean SPINECAD_DELIVER"):
        load_settings()


def test_no_error_quotes_a_secret(config):
    with pytest.raises(ConfigError) as error:
        load_settings(
            config('host = "0.0.0.0"\ndatabse = "postgresql://a:hunter2@b/c"\n[s3]\nsecret = "hunter2"')
        )
    assert "hunter2" not in str(error.value)


def test_send_to_names_its_form():
    with pytest.raises(ConfigError, match="AE@HOST:PORT"):
        load_settings(send_to=["localhost:104"])


def test_a_bad_part_of_send_to_is_not_blamed_on_the_nodes_own_key():
    with pytest.raises(ConfigError, match=r"^--send-to PACS@localhost:99999: .* 65535$"):
        load_settings(send_to=["PACS@localhost:99999"])
