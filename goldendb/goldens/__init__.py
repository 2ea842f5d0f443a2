"""Looks up and changes goldens, whether they are kept in the database, in a folder or at a git revision."""

from goldendb.goldens.base import Goldens as Goldens
from goldendb.goldens.folder import FolderGoldens
from goldendb.goldens.log import LogGoldens
from goldendb.project import Project
from goldendb.store import Store


def open_goldens(store: Store, project: Project) -> Goldens:
    """Opens the project's goldens. Use them for one command only, since they cache which cases each file has."""
    return FolderGoldens(store, project) if are_in_checkout(project) else LogGoldens(store, project)


def are_in_checkout(project: Project) -> bool:
    """Whether the project has goldens even where it has no database, as in a fresh clone."""
    return project.settings.goldens is not None
