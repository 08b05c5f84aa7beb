"""resources/grafts.yaml: the files that the published launchers look for."""

from engine_runner.catalogue.resource import load_resource


def graft_files(model: str | None) -> dict[str, str]:
    """File names by graft name, the preferred one first."""
    return load_resource("grafts.yaml", dict[str, dict[str, str]]).get(model or "", {})
