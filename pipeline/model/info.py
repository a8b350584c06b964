"""A model's description, `model.json`. Reading it needs no torch."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

SHIPPED_MODEL = Path(__file__).parents[1] / "shipped_model"
FORMAT: Final = 2
INFO_FILE = "model.json"
NETWORK_FILE = "network.safetensors"
COMMITTEE_FILE = "committee.safetensors"

NetworkName = Literal["three-plane", "axial", "compact", "paper"]


class ModelError(ValueError):
    """A folder is not a model that this version can load."""


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1, 2]
    """Format 1 has one network, and neither of the last two fields."""
    version: str
    """A digest of the weights, the committee and the settings: it changes whenever findings could.

    It is worked out whenever a model is read, whatever `model.json` says.
    """
    network: NetworkName
    views: int = Field(ge=1, le=1000)
    committee_threshold: float
    calibration: tuple[float, float]
    """The slope and offset that turn the logit of a mean view score into the logit of a probability."""
    threshold: float = Field(ge=0, le=1)
    patients: tuple[str, ...]
    """`patient_digest` of everyone whom it was trained or validated on."""
    credits: tuple[str, ...]
    burden_gain: float = Field(default=0, ge=0)
    """How much other likely lesions in the scan add to that logit. See `pipeline.model.probability`."""
    second_network: NetworkName | None = None
    """The kind of the networks that give a second opinion, if there are any."""

    def choose_threshold(self, override: float | None) -> float:
        """The threshold to report at: `override` if there is one, or else the model's own."""
        return self.threshold if override is None else override


def patient_digest(patient: str) -> str:
    """A short hash of a patient's ID, so that a model can list its patients without naming them."""
    return hashlib.sha256(patient.encode()).hexdigest()[:8]


def model_folder(folder: Path | str | None) -> Path:
    return SHIPPED_MODEL if folder is None else Path(folder)


def with_version(info: ModelInfo, weights: Mapping[str, bytes]) -> ModelInfo:
    """`info` with the version that follows from it and from the content of the two weights files."""
    settings = info.model_dump_json(exclude={"version"}, exclude_defaults=True).encode()
    digest = hashlib.sha256(weights[NETWORK_FILE] + weights[COMMITTEE_FILE] + settings)
    return info.model_copy(update={"version": digest.hexdigest()[:12]})


def read_model_info(folder: Path | str | None = None) -> ModelInfo:
    """The description of the model in `folder`, or of the shipped one. Raises `ModelError`."""
    return read_model_files(folder)[0]


def read_model_files(folder: Path | str | None = None) -> tuple[ModelInfo, dict[str, bytes]]:
    """A model's description, and the content of its weights files by name. Raises `ModelError`."""
    path = model_folder(folder)
    try:
        info = ModelInfo.model_validate_json(_read(path / INFO_FILE))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors())
        raise ModelError(
            f"{path / INFO_FILE} is damaged, or from a later version of spinecad: {faults}"
        ) from error
    weights = {name: _read(path / name) for name in (NETWORK_FILE, COMMITTEE_FILE)}
    return with_version(info, weights), weights


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        reason = f"cannot read {path.name} ({error.strerror})"
        raise ModelError(f"{path.parent} is not a model: {reason}") from error
