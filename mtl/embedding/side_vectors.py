"""Side vectors as they are stored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mtl.tables import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class SideVectors:
    """One sparse row per input row, in CSR form."""

    indptr: Table
    indices: Table
    data: Table
    columns: int

    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((self.data[:], self.indices[:], self.indptr[:]), (len(self.indptr) - 1, self.columns))
