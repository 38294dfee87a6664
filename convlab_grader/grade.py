"""Run and score the notebooks that were handed in, each in a folder of its own."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from tqdm import tqdm

from convlab_grader.cache import GradeCache, digest, software_digest
from convlab_grader.contents import File
from convlab_grader.editions import hmac_seed
from convlab_grader.execute import Settings, Variation
from convlab_grader.leaks import files_to_run_with
from convlab_grader.notebook import read_cells
from convlab_grader.probe import proven_sandbox
from convlab_grader.rebuild import rebuild
from convlab_grader.score import BUSY, Grade, score
from convlab_grader.source import Master


def grade_all(
    notebooks: Mapping[File, Sequence[File]], settings: Settings, secret: str | None, saved: Path
) -> None:
    """Give each notebook its grade, from those `saved` or by running it beside its owner's files.

    Raises NotConfined before any of them runs if they are to be confined, and cannot be.
    """
    masters = list(dict.fromkeys(file.master for file in notebooks if file.master))
    cache, waiting = GradeCache(saved), {}
    software = software_digest(masters[0].course) if masters else ""
    for file, others in notebooks.items():
        assert file.master
        # A roster does not change the hidden cases.
        hidden = hmac_seed(secret, "hidden", file.sender.name, file.sender.id)
        variation, beside = Variation(file.values, hidden), _files_beside(file, others, file.master)
        paths = [file.master.path, *file.master.declarations(), file.path, *beside.values()]
        key = digest([software, settings, variation, *beside], paths)
        file.grade = cache.get(key)
        if not file.grade:
            waiting[file] = key, partial(_grade_copy, file.path, file.master, beside, variation)
    if not waiting:
        return
    sandbox = proven_sandbox(masters) if settings.confined else None
    settings = replace(settings, sandbox=sandbox, interrupted=Event())
    handed_in = {file for file in notebooks if file.place}  # the masters are not counted
    done, pool = len(handed_in - set(waiting)), ThreadPoolExecutor(settings.at_once())
    try:
        with tqdm(desc="Grading", total=len(handed_in), initial=done, unit="notebook") as bar:
            running = {pool.submit(run, settings): (f, key) for f, (key, run) in waiting.items()}
            for future in as_completed(running):
                file, key = running[future]
                file.grade = grade = future.result()
                if grade.marks and BUSY not in grade.doubts:  # else it is tried again
                    cache.put(key, grade)
                bar.update(file in handed_in)
    finally:
        settings.interrupted.set()
        pool.shutdown(cancel_futures=True)


def _files_beside(notebook: File, others: Sequence[File], master: Master) -> dict[str, Path]:
    """Return the Python modules that came with a notebook, and the master's data files."""
    modules = {
        Path(file.name).name: file.path
        for file in sorted(others, key=lambda file: file.time == notebook.time)
        if file.is_module
        and file.place[:-1] == notebook.place[:-1]
        and notebook.runs[-1] in file.runs
        if not notebook.is_before(file)
    }
    data = files_to_run_with(master)
    return modules | {str(path.relative_to(master.path.parent)): path for path in data}


def _grade_copy(
    path: Path, master: Master, beside: dict[str, Path], variation: Variation, settings: Settings
) -> Grade:
    """Run a notebook in a new folder, which holds only copies."""
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, original in beside.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, Path(folder, name))
            steps = rebuild(master, read_cells(path))
            return score(master, steps, Path(folder), settings, variation)
    except OSError as error:
        return Grade(doubts=[f"could not be run: {error}"])
