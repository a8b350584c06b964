import itertools
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from dicom_node.config.choice_rules import RULE_TAGS, ChoiceRules
from dicom_node.planning.choice import choose_series
from tests.dicom_node.reading.variants import as_datasets, judge, small_volume

SCOUT = ["ORIGINAL", "PRIMARY", "LOCALIZER"]


def series(number, z_mm=(0, 60), thickness_mm=2.5, *, pixel_mm=4.0, missing=(), **attributes):
    centres = np.delete(np.arange(z_mm[0] + thickness_mm / 2, z_mm[1], thickness_mm), missing)
    volume = small_volume(centres, thickness_mm=thickness_mm, shape=(80, 80), pixel_mm=(pixel_mm, pixel_mm))
    uids = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.3", "SeriesInstanceUID": f"1.4.{number}"}
    return judge(as_datasets(volume, SeriesNumber=number, **(uids | attributes)))


def chosen(assessments, **rules):
    choices = choose_series(assessments, ChoiceRules.model_validate(rules))
    return sorted(int(uid[4:]) for uid in choices.chosen)


def test_of_five_reconstructions_one_is_chosen_and_the_others_say_why():
    assessments = [
        series(2, thickness_mm=5),
        series(3, thickness_mm=1.25, ConvolutionKernel="LUNG"),
        series(4, thickness_mm=1.25, ConvolutionKernel="STANDARD"),
        series(5, thickness_mm=2.5),
        series(6, thickness_mm=1, pixel_mm=2),
    ]
    for order in itertools.islice(itertools.permutations(assessments), 0, None, 17):
        choices = choose_series(order)
        assert dict.fromkeys(choices.chosen) | choices.skipped == {
            "1.4.2": "passed over for series 4, which has thinner slices",
            "1.4.3": "passed over for series 4, which has a smoother kernel",
            "1.4.4": None,
            "1.4.5": "passed over for series 4, which has 1.25 mm slices, not 2.5 mm",
            "1.4.6": "passed over for series 4, which has a wider field of view",
        }


@pytest.mark.parametrize(
    ("flaw", "merit"),
    [
        ({"missing": [9]}, "has no missing slices"),
        ({"LossyImageCompression": "01"}, "has no lossy compression"),
        ({"ImageType": ["DERIVED", "SECONDARY"]}, "is an original"),
        ({"SeriesDescription": "MonoE 40keV[HU]", "thickness_mm": 1}, "is nearer in energy"),
        ({"SeriesDescription": "Mono 140 keV", "thickness_mm": 1}, "is nearer in energy"),
        ({"SeriesDescription": "70 keV"}, "is conventional CT"),
        ({"SeriesDescription": "Abd VNC", "thickness_mm": 1}, "is not virtual non-contrast"),
        ({"RescaleType": "US", "ImageType": ["DERIVED"], "thickness_mm": 1}, "known to be in Hounsfield"),
        ({"thickness_mm": 7.5}, "has slices of 5 mm or less"),
        ({"z_mm": (10, 45), "thickness_mm": 1}, "covers more of the patient"),
        ({"z_mm": (10, 12), "thickness_mm": 1}, "is more than a few slices"),
        *(
            ({"ConvolutionKernel": k}, "smoother")
            for k in ("B70f", ["I50f", "2"], "Br64", "YB", "FC52", "BONEPLUS")
        ),
    ],
    ids=str,
)
def test_the_series_without_the_flaw_wins(flaw, merit):
    choices = choose_series([series(1, **flaw), series(2, ConvolutionKernel="B31f")])
    assert choices.chosen == ["1.4.2"]
    assert merit in choices.skipped["1.4.1"]


def test_each_stretch_gets_its_best_series():
    chest, abdomen, both = series(1, (50, 120)), series(2, (0, 60)), series(3, (0, 120), 5)
    assert chosen([chest, abdomen, both]) == [1, 2]
    reason = choose_series([chest, abdomen, both]).skipped["1.4.3"]
    assert "series 1," in reason and "series 2," in reason
    assert chosen([chest, both]) == [1, 3]


def test_a_few_millimetres_more_do_not_earn_a_second_result():
    assert chosen([series(1), series(2, (-5, 65), 5)]) == [1]


def test_series_in_different_frames_of_reference_do_not_stand_for_each_other():
    assert chosen([series(1), series(2, FrameOfReferenceUID="1.9")]) == [1, 2]


def test_the_next_best_is_chosen_when_the_best_could_not_be_analysed():
    choices = choose_series([series(1), series(2, thickness_mm=5)], failed={"1.4.1": "corrupt"})
    assert (choices.unusable, choices.chosen) == ({"1.4.1": "corrupt"}, ["1.4.2"])


def test_a_study_is_not_analysed_only_when_axial_ct_came_and_none_could_be_used():
    scout, no_hu, sound = series(1, ImageType=SCOUT), series(2, RescaleSlope=None), series(3)
    assert choose_series([scout]).reason_not_analysed is None
    assert choose_series([scout, no_hu, sound]).reason_not_analysed is None
    assert "Hounsfield" in choose_series([scout, no_hu]).reason_not_analysed
    assert choose_series([scout, sound], failed={"1.4.3": "no spine"}).reason_not_analysed == "no spine"
    assert choose_series([no_hu], ChoiceRules(skip=[{"SeriesNumber": 2}])).reason_not_analysed is None


@pytest.fixture(scope="module")
def study():
    return [
        series(1, SeriesDescription="Arterial", PatientAge="060Y"),
        series(2, thickness_mm=5, SeriesDescription="Portal venous", PatientAge="030M"),
        series(3, ImageType=SCOUT),
    ]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, [1]),
        ({"every_series": True}, [1, 2]),
        ({"prefer": [{"SeriesDescription": "VENOUS"}]}, [2]),
        ({"prefer": [{"SeriesDescription": "delayed"}, {"seriesdescription": "^port"}]}, [2]),
        ({"skip": [{"SeriesDescription": "arterial"}]}, [2]),
        ({"skip": [{"SeriesDescription": "arterial", "SliceThickness": 5}]}, [1]),
        ({"only": [{"SliceThickness": {"min": 3}}]}, [2]),
        ({"only": [{"PatientAge": {"max": 18}}]}, [2]),
        ({"only": [{"StationName": "CT1"}]}, []),
        ({"only": [{"ImageType": "LOCALIZER"}]}, []),
    ],
    ids=str,
)
def test_rules_change_the_choice(study, rules, expected):
    assert chosen(study, **rules) == expected


def test_a_series_skipped_by_a_rule_names_the_rule(study):
    choices = choose_series(study, ChoiceRules(skip=[{"KVP": 80}, {"SeriesDescription": "art"}]))
    assert choices.skipped["1.4.1"] == "matches 'skip' rule 2 (SeriesDescription)"


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ({"skip": [{"SeriesDescripton": "x"}]}, "SeriesDescripton"),
        ({"skip": [{"SeriesDescription": "(lung"}]}, "not a regular expression"),
        ({"skip": [{"SliceThickness": {"minimum": 1}}]}, "minimum"),
        ({"skip": [{}]}, "at least 1"),
        ({"skips": []}, "skips"),
    ],
    ids=str,
)
def test_a_mistake_in_a_rule_is_named(rules, named):
    with pytest.raises(ValidationError, match=named):
        ChoiceRules.model_validate(rules)


def test_the_manual_lists_every_tag_and_its_example_works(study):
    manual = (Path(__file__).parents[3] / "docs" / "input.md").read_text("utf-8")
    assert tuple(re.findall(r"`([A-Z]\w+)`", manual.split("Rules can use")[1])) == RULE_TAGS
    example = tomllib.loads(manual.split("```toml")[1].split("```")[0])
    assert chosen(study, **example["choice"]) == [1]


def test_of_monoenergetic_series_the_one_nearest_to_70_kev_is_chosen():
    best_first = ["74 keV", "60 keV", "100 keV", "50 keV", "40 keV", "unstated"]
    assessments = [
        series(9 - rank, (0, 25), SeriesDescription=energy, ImageType=["ORIGINAL", "PRIMARY", "AXIAL", "VMI"])
        for rank, energy in enumerate(best_first)
    ]
    assert [chosen(assessments[rank:]) for rank in range(5)] == [[9], [8], [7], [6], [5]]
