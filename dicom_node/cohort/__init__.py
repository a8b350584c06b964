"""Analysing every scan in a folder, with no server: what `spinecad analyze` does.

    inputs         finds the scans, and what is passed over; `dicom_files` groups the DICOM among them
    folder_names   names each scan's folder after its source
    tasks          says where each result goes, and whether it is there already or elsewhere
    run            gives the other scans to `processes`
    scan_analysis  analyses one scan and writes its folder, in such a process; `priors` compares it
    tables         writes scans.csv, lesions.csv and vertebrae.csv from each scan's findings.json

The command's own process never imports torch and never decodes pixels, so no scan can kill it.
"""
