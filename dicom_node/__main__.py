"""`python -m dicom_node` is the `spinecad` command."""

from dicom_node.cli.main import app

if __name__ == "__main__":
    app(prog_name="spinecad")
