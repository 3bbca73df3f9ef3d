import pytest

from mtl import InputError
from mtl.config import load

BASE = {"output": "index", "input": {"features": "features.npy"}}
PINS = {"input.pins": "pins.csv"}


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ({}, []),
        ({"rerank.variant": "paper", "rerank.k": 9}, ["rerank.variant"]),
        ({"rerank.variant": "paper", "rerank.method": "correlation-graph"}, []),
        ({"rerank.k": 9, "rerank.method": "none"}, ["rerank.k"]),
        ({"rerank.shelf": "similar", "input.window_days": 9}, ["rerank.shelf", "input.window_days"]),
        ({"rerank.shelf": "similar", "input.window_days": 9, **PINS}, []),
        ({"rerank.shelf": "similar", "rerank.method": "none", **PINS}, ["rerank.shelf"]),
        ({"rerank.shelf": "similar", "rerank.method": "none", "rerank.pins": True, **PINS}, []),
        (
            {"embed.method": "pca", "embed.eta": 1, "embed.sigma": 1, "embed.dimensions": 2},
            ["embed.sigma", "embed.eta"],
        ),
        ({"embed.method": "lfda-side", "embed.side": "users", "embed.resolution": 2, **PINS}, ["embed.resolution"]),
        ({"export.top": 5}, ["export.top"]),
    ],
)
def test_a_setting_without_effect_is_named(settings, idle, caplog):
    load(BASE, settings)
    assert [message.split()[0] for message in caplog.messages] == idle


@pytest.mark.parametrize("settings", [{"rerank.k": 201}, {"export.top": 200, "export.path": "out"}])
def test_a_setting_that_lists_cannot_hold_is_refused(settings):
    with pytest.raises(InputError, match=r"neighbors\.size"):
        load(BASE, settings)
    load(BASE, settings | {"neighbors.size": 201})
