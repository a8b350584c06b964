"""The eleven stages of the method, one to a file. `pipeline.cascade` calls them in order."""
