"""DICOM person names as people write them."""


def written_name(name: str) -> str:
    """Format Family^Given^Middle as "Family, Given Middle", for each component group of the name."""
    scripts = (group.split("^") for group in name.split("="))
    names = (", ".join(filter(None, (family, " ".join(others).strip()))) for family, *others in scripts)
    return " = ".join(filter(None, names))
