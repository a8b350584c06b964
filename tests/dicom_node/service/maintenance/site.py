"""A node's data on the planner's bench, with the commands that an administrator runs on it."""

from typer.testing import CliRunner

from dicom_node.cli.main import app
from dicom_node.results.result_file import ResultFile
from dicom_node.results.stored import put_files
from storage import schema
from storage.files.inbox import new_transfer
from tests.dicom_node.planning.bench import Bench
from tests.running_node import toml
from tests.storage.rows import table


class Site(Bench):
    def __init__(self, folder, **settings):
        folder.mkdir()
        self.data, self.config = folder / "data", folder / "spinecad.toml"
        self.config.write_text(toml({"data": self.data, "limits": {"min_free_gb": 0}, **settings}))
        super().__init__(self.data, **settings)

    def run(self, command, *arguments):
        words = [command, "--config", self.config, *arguments]
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    def build(self, claimed=None):
        """As the bench does, and each result gets a file that names its patient."""
        before = {row.folder for row in table(self.database, "results")}
        super().build(claimed)
        for row in table(self.database, "results"):
            if row.folder not in before:
                put_files(self.stores, row.folder, [ResultFile("report", row.input["patient_id"].encode())])

    def receive(self, contents):
        """Put objects into the inbox, and leave them there."""
        transfer = new_transfer()
        for content in contents:
            self.stores.inbox.put([content], sender="CT1", transfer=transfer)
        self.stores.inbox.release(transfer)

    def rows(self, *but):
        return {name: table(self.database, name) for name in schema.metadata.tables if name not in but}

    def stored(self):
        """The content of every file in the store, by key."""
        if (folder := self.data / "store").exists():
            keys = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        else:
            keys = self.stores.files.keys_in("images/") + self.stores.files.keys_in("results/")
        with self.stores.files.fetch(keys) as paths:
            return {key: path.read_bytes() for key, path in zip(keys, paths, strict=True)}


def traces(site, *identifiers):
    """The tables and files that hold any of these. The audit trail may hold UIDs, so it is not searched."""
    places = {f"table {name}": repr(rows).encode() for name, rows in site.rows("audit").items()}
    places |= site.stored()
    site.database.close()  # Closing any other descriptor of its file would drop this process's locks on it.
    audited = {row.study_uid for row in table(site.database, "audit")}
    site.database.close()
    places |= {str(path): path.read_bytes() for path in site.data.rglob("*") if path.is_file()}
    return {
        (place, identifier)
        for place, content in places.items()
        for identifier in identifiers
        if identifier.lower().encode() in content.lower()
        and not (".sqlite" in place and identifier in audited)
    }
