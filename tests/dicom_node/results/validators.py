"""Other people's readers and validators."""

import json
import subprocess
import sys
from pathlib import Path

import SimpleITK as sitk

from tests.peers.network import find_program

PIXELMED = "/usr/share/java/pixelmed.jar:/usr/share/java/Saxon-HE.jar"
"""With Saxon it says the same in a third of the time: Java's own XSLT keeps rereading the code tables."""


def _output(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    return done.stdout + done.stderr


def _errors(output):
    return [
        line for line in output.splitlines() if line.startswith(("Error", "Abort")) or " Error - " in line
    ]


def dciodvfy_errors(path):
    output = _output(find_program("dciodvfy", "/usr/bin", "/usr/local/bin"), path)
    names = (
        "Segmentation",
        "Comprehensive3DSR",
        "SCImage",
        "GrayscaleSoftcopyPresentationState",
        "KeyObject",
    )
    assert any(line.startswith(names) for line in output.splitlines()), output
    return _errors(output)


def pixelmed_errors(path):
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    java = find_program("java", "/usr/bin")
    output = _output(
        java, *limits, *quick_start, "-cp", PIXELMED, "com.pixelmed.validate.DicomSRValidator", path
    )
    assert "Root Template Validation Complete" in output, output
    return _errors(output)


def dcmpschk(path):
    return _output(find_program("dcmpschk", "/usr/bin"), path)


def dcmqi_segments(path, folder):
    """Each segment as an image, by its number."""
    folder.mkdir()
    program = find_program("segimage2itkimage", Path(sys.executable).parent)
    _output(program, "--inputDICOM", path, "--outputDirectory", folder, "-t", "nrrd")
    return {int(file.stem): sitk.ReadImage(file) for file in folder.glob("*.nrrd")}


def dcmqi_groups(path, folder):
    """The report's groups that hold measurements."""
    program = find_program("tid1500reader", Path(sys.executable).parent)
    _output(program, "--inputDICOM", path, "--outputMetadata", folder / "sr.json")
    groups = json.loads((folder / "sr.json").read_text())["Measurements"]
    return [group for group in groups if group["measurementItems"]]
