"""A folder for what a stage's tasks hand to each other, where its size is not known beforehand."""

from mtl.runtime.workspace import Workspace
from mtl.storage.folder import Folder
from mtl.storage.workspace import BLOCK_RECEIPTS, SCRATCH, StoredWorkspace


def scratch_folder(work: Workspace) -> Folder | None:
    """Empty, and removed when the stage ends. None for a workspace in memory.

    A stage that uses it starts anew after a failure, since its blocks were made from what the folder held.
    """
    if not isinstance(work, StoredWorkspace):
        return None
    (work.root / work.path).remove(SCRATCH, BLOCK_RECEIPTS)
    return work.root / work.path / SCRATCH
