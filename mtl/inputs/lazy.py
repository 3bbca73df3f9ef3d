"""`tabular`, imported when it is first used: it loads Arrow, which a run on arrays does not need."""

from typing import TYPE_CHECKING, Any

__all__ = ["tabular"]


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        import mtl.inputs.tabular

        return getattr(mtl.inputs.tabular, name)


if TYPE_CHECKING:
    from mtl.inputs import tabular
else:
    tabular = _OnFirstUse()
