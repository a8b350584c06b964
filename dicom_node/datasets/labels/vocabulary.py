"""What a segment's name or a table's cell says of a label. Only a whole value decides, never a word in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.tables import read_table, words

KINDS_STEM = "kinds"


class Kind(StrEnum):
    LESION = "lesion"
    IGNORE = "ignore"
    """Counts neither way."""
    ANATOMY = "anatomy"
    """An outline of a whole organ or bone, which says nothing about lesions."""


def _values(text: str) -> list[str]:
    return [" ".join(value.split()) for value in text.split(",")]


_NOUNS = _values("lesion, lesions, metastasis, metastases, met, mets, tumour, tumor")
_SCLEROTIC = _values("sclerotic, osteosclerotic, blastic, osteoblastic, mixed, malignant")
_NEITHER = _values("""ignore, ignored, benign, island, bone island, enostosis, lytic, osteolytic,
    diffuse sclerosis, uncertain, unsure, unknown, equivocal, indeterminate""")
_OTHER_BONES = _values("rib, sternum, pelvis, ilium, iliac, femur, humerus, scapula, clavicle, skull")
_ANATOMY = _values("""anatomy, vertebra, vertebrae, disc, spinal canal, spinal cord, aorta,
    liver, lung, kidney""")
_KINDS = {
    **dict.fromkeys(_NOUNS + _SCLEROTIC, Kind.LESION),
    **{f"{value} {noun}": Kind.LESION for value in (*_SCLEROTIC, "bone") for noun in _NOUNS},
    **{value + end: Kind.IGNORE for value in _NEITHER + _OTHER_BONES for end in ("", "s")},
    **{f"{value} {noun}": Kind.IGNORE for value in _NEITHER + _OTHER_BONES for noun in _NOUNS},
    **dict.fromkeys(_ANATOMY, Kind.ANATOMY),
}
# What labelling tools call a segment or a point that the user has not named.
_UNNAMED = _values("segment, segmentation, label, roi, mask, point, f, p")
_IN_SPINE = _values("""spine, cervical, thoracic, lumbar, sacral, cervical spine, thoracic spine,
    lumbar spine, sacrum, sacral wing, vertebra, vertebral body, body, posterior element, pedicle, lamina,
    spinous process, transverse process""")
_LEVEL = re.compile(r"(?:c|t|th|l|s)\d\d?")
_NUMBER_OR_SIDE = re.compile(r"\d+(?:st|nd|rd|th)?|left|right|midline")


@dataclass(frozen=True)
class Vocabulary:
    own: Mapping[tuple[str, ...], Kind] = field(default_factory=dict)
    """The user's own values, by their words. They come before ours."""

    def kind(self, text: str) -> Kind | None:
        """None if the value is not known."""
        return self.own.get(_own_key(text)) or _KINDS.get(_bare(text))

    def site_kind(self, site: str) -> Kind | None:
        """A site in the spine leaves a lesion one. A level alone is such a site."""
        is_level = _bare(site) == "" and any(map(_LEVEL.fullmatch, words(site)))
        kind = self.kind(site)
        return Kind.LESION if kind is not Kind.IGNORE and (is_level or _bare(site) in _IN_SPINE) else kind


def is_unnamed(name: str, *also: str) -> bool:
    """Whether a name is a tool's default, such as `Segment_2`, or one of `also` with a number."""
    if _bare(name) == "":
        return not any(map(_LEVEL.fullmatch, words(name)))  # "L2" may be the vertebra, or a lesion in it.
    return _bare(name) in (*_UNNAMED, *map(_bare, also))


def unclear(what: str, text: str, *values: str) -> DatasetError:
    choices = " or ".join(f'"{value}"' for value in values or Kind)
    return DatasetError(
        f'{what} "{text}" does not say how it counts; write {choices}, or give its kind in {KINDS_STEM}.csv'
    )


def read_vocabulary(path: Path, problems: Problems) -> Vocabulary:
    """Ours, and the values of a table with the columns name and kind."""
    own: dict[tuple[str, ...], Kind] = {}
    with problems.collect(path.name):
        table = read_table(path, lambda table: None not in (table.column("name"), table.column("kind")))
        if table is None:
            raise DatasetError('it needs the columns "name" and "kind"')
        for row in table.rows:
            name, given = row.text(table.column("name")), row.text(table.column("kind"))
            if (kind := Vocabulary().kind(given)) is None:
                problems.add(f'{path.name}, line {row.line}: "{given}" is not lesion, ignore or anatomy')
            elif own.setdefault(_own_key(name), kind) is not kind:
                problems.add(f'{path.name}, line {row.line}: "{name}" has another kind further up')
    return Vocabulary(own)


def _own_key(text: str) -> tuple[str, ...]:
    return (*words(text), *re.findall("[?+]", text))


def _bare(text: str) -> str:
    """The value without case, punctuation, numbers, sides and levels. A "?" stays, and matches nothing."""
    parts = [part for part in _own_key(text) if not _LEVEL.fullmatch(part)]
    parts = [re.sub(r"(?<=[a-z])\d+$", "", part) for part in parts if not _NUMBER_OR_SIDE.fullmatch(part)]
    return " ".join(parts)
