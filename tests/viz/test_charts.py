import pytest

from convlab import ShapeError
from convlab.viz.stills.charts import curves


@pytest.mark.parametrize(("stacked", "rows"), [(False, 1), (True, 2)])
def test_each_vector_is_a_line(stacked, rows):
    picture = curves({"a": [1, 5, 2], "$b$": [3, 3, 4]}, x=[1, 10, 100], stacked=stacked)
    axes = picture._figure.axes
    assert len(axes) == rows
    assert [line.get_xydata().tolist() for one in axes for line in one.lines] == [
        [[1, 1], [10, 5], [100, 2]],
        [[1, 3], [10, 3], [100, 4]],
    ]
    assert repr(picture) == "Curves: a, 3 values up to 5; $b$, 3 values up to 4"


def test_a_line_must_fit_its_x():
    with pytest.raises(ShapeError, match=r"a has shape \(2,\), not \(3,\)"):
        curves({"a": [1, 2]}, x=[1, 2, 3])
