"""What goes back to the PACS: `objects.build_objects`, and `folder.write_folder` for the same on disk."""
