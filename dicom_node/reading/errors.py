"""Why something could not be read. Each message is fit to show a user, and holds no patient data."""


class ReadError(ValueError):
    """A file or a series cannot be read."""


class NotDicom(ReadError):
    """The file is no DICOM object, or only a DICOMDIR."""
