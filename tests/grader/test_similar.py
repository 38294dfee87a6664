from convlab_grader.notebook import REGION, Role
from convlab_grader.score import Mark
from convlab_grader.similar import find_similar
from tests.grader.submissions import MASTERS, solved

ODD = """
def output_map(x, w):
    rows = []
    while len(rows) + w.shape[1] <= x.shape[1]:
        top = len(rows)
        count = x.shape[2] - w.shape[2] + 1
        rows.append([float(np.vdot(x[:, top:, q:][:, : w.shape[1], : w.shape[2]], w))
                     for q in range(count)])
    return np.array(rows)
"""
DISGUISED = ODD.replace("rows", "out").replace("top", "first").replace("\n", "  # mine\n")
OTHER = """
def output_map(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[1:], (1, 2))
    return np.einsum("cpqrs,crs->pq", windows, w)
"""


def found(**answers):
    marks = {
        name: [Mark("output_map", 2, 2, "passed", answer=text)] for name, text in answers.items()
    }
    return [each.students for each in find_similar(MASTERS[0], marks)]


def test_a_copy_is_found_under_other_names_and_comments():
    assert found(ann=ODD, bo=OTHER, cy=DISGUISED) == [("ann", "cy")]


def test_an_answer_that_many_give_is_not_unusual():
    assert found(**dict.fromkeys("abcdef", ODD)) == []


def test_short_and_blank_answers_are_not_evidence():
    stub = REGION.sub("raise NotImplementedError()", MASTERS[0].with_role(Role.ANSWER)[1].source)
    assert found(ann=OTHER, bo=OTHER, cy=stub, di=stub) == []


def test_copies_of_the_model_are_listed_however_many_there_are():
    model = solved()["output_map"]["source"].replace("y", "result")
    assert found(**dict.fromkeys("abcdef", model), g=ODD) == [(name,) for name in "abcdef"]
