"""A folder for what a stage's tasks hand to each other, where its size is not known beforehand."""

from mtl.runtime.workspace import Workspace
from mtl.storage.folder import Folder
from mtl.storage.workspace import BLOCK_RECEIPTS, SCRATCH, StoredWorkspace


def scratch_folder(work: Workspace, resumes: bool) -> Folder | None:
    """Removed when the stage ends. None for a workspace in memory.

    Unless it `resumes`, the stage starts anew after a failure, since its blocks were made from what the folder held.
    """
    if not isinstance(work, StoredWorkspace):
        return None
    if not resumes:
        (work.root / work.path).remove(SCRATCH, BLOCK_RECEIPTS)
    return work.root / work.path / SCRATCH
