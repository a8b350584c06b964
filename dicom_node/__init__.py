"""DICOM in and out, and every way in: network, folders, web and command line."""
