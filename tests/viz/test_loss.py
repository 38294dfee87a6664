import numpy as np
import pytest

from convlab.viz import loss_curve
from convlab.viz.stills import charts


def test_runs_of_any_length_are_drawn_as_they_go(monkeypatch):
    updates = []
    handle = type("Handle", (), {"update": lambda self, shown, **_: updates.append(repr(shown))})
    monkeypatch.setattr(charts, "get_ipython", lambda: True)
    monkeypatch.setattr(charts, "display", lambda *_, **__: handle())
    monkeypatch.setattr(charts, "REDRAW_SECONDS", -1)
    picture = loss_curve({"a": (x for x in (3, 2, 1)), "b": [np.nan]})
    assert "a, from 3.00 to 3.00 in 1 steps" in updates[0] and "Loss" not in updates[-1]
    assert "a, from 3.00 to 2.00 in 3 steps; b, from nan" in repr(picture)


def test_a_generator_that_has_been_used_up_is_explained():
    with pytest.raises(ValueError, match="only once"):
        loss_curve({"a": iter(())})
