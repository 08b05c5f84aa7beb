"""The ways in which an engine gets onto the disk: an archive, a source build or a conda package."""
