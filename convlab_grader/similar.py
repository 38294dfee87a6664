"""Find answers that are unusually alike. A person judges them: nothing here changes a mark."""

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz, process

from convlab_grader.notebook import REGION, Role
from convlab_grader.rebuild import rebuild
from convlab_grader.score import Mark, answers_before_tests
from convlab_grader.source import Master

ALIKE = 93  # per cent of two answers' tokens, in order
FEWEST_TOKENS = 20  # in one answer. A shorter one has too few ways to be written
ENOUGH_TOKENS = 60  # in all that a pair shares
FEW, COMMON = 4, 0.1  # an answer is the usual one if more than so many, and that share, give it
TOKEN = re.compile(r"\.?[^\W\d]\w*|\d+|[^\s()\"']")
FIXED = {*keyword.kwlist, *dir(builtins)}

Tokens = tuple[str, ...]


@dataclass(frozen=True)
class Similarity:
    students: tuple[str, ...]  # one alone is like the model answers
    exercises: Sequence[str]
    tokens: int


def find_similar(master: Master, marks: Mapping[str, Sequence[Mark]]) -> list[Similarity]:
    """List the students who are like the model and the pairs who are alike, most alike first."""
    steps = rebuild(master, master.cells)
    models = {steps[i].mark_name: text for i, text in answers_before_tests(steps).items()}
    models = {name: text for text, name in {t: n for n, t in reversed(models.items())}.items()}
    models |= {cell.mark_name: cell.source for cell in master.with_role(Role.BY_HAND)}
    shared: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name, model in models.items():
        given = {
            line.strip() for line in REGION.sub("", model).splitlines() if REGION.search(model)
        }
        theirs = {s: mark for s, each in marks.items() for mark in each if mark.name == name}
        is_code = all(mark.is_code for mark in theirs.values())
        answers = {s: _tokens(mark.answer, given, is_code) for s, mark in theirs.items()}
        answers = {s: tokens for s, tokens in answers.items() if len(tokens) >= FEWEST_TOKENS}
        like_model = _alike(_tokens(model, given, is_code), answers)
        for student, tokens in answers.items():
            if student in like_model:
                shared[(student,)][name] = len(tokens)
            elif len(group := _alike(tokens, answers)) <= max(FEW, COMMON * len(marks)):
                for other in group - {student}:
                    shared[min(student, other), max(student, other)][name] = len(tokens)
    order = [cell.mark_name for cell in master.cells]
    found = [
        Similarity(students, sorted(sizes, key=order.index), sum(sizes.values()))
        for students, sizes in shared.items()
        if sum(sizes.values()) >= ENOUGH_TOKENS
    ]
    return sorted(found, key=lambda each: (-each.tokens, each.students))


def _alike(tokens: Tokens, answers: Mapping[str, Tokens]) -> set[str]:
    found = process.extract(tokens, answers, scorer=fuzz.ratio, score_cutoff=ALIKE, limit=None)
    return {student for _, _, student in found}


def _tokens(answer: str, given: set[str], is_code: bool) -> Tokens:
    """Split what the student added into tokens, without comments, layout and variables' names."""
    if not is_code:
        return tuple(re.findall(r"\w+", answer.casefold()))
    comment = r"(#|//).*" if re.search("__(global|device)__", answer) else "#.*"
    text = "\n".join(line for line in answer.splitlines() if line.strip() not in given)
    text = re.sub(r"""(?ms)^[ \t]*("{3}|'{3}).*?\1""", "", re.sub(comment, "", text))
    text = re.sub(r"(?m)^def .*:$", "", text)
    return tuple(
        "v" if token.isidentifier() and token not in FIXED else token
        for token in TOKEN.findall(text)
    )
