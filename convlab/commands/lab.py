"""`convlab lab`: set up a working folder, and open JupyterLab on the first lesson."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import chdir
from pathlib import Path

from convlab.commands import course
from convlab.core.folders import folder

WITHOUT_NBGRADER = Path(__file__).with_name("without_nbgrader")  # a folder of Jupyter's settings


def add_arguments(parser: ArgumentParser) -> None:
    course.add_folder_argument(parser)
    parser.add_argument("--solutions", action="store_true", help="add the assignments' answers")
    parser.add_argument(
        "--copy-only", action="store_true", help="do not start JupyterLab: for a hub, or VS Code"
    )


def run(arguments: Namespace, jupyter_arguments: list[str]) -> None:
    directory = set_up(arguments.directory, arguments.solutions)
    if arguments.copy_only:
        return
    if not (directory / "nbgrader_config.py").exists():  # which marks a teacher's folder
        settings = str(WITHOUT_NBGRADER), os.environ.get("JUPYTER_CONFIG_PATH")
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, settings))

    from jupyterlab.labapp import LabApp

    with chdir(directory):  # Jupyter's terminals start where its server does
        LabApp.launch_instance(  # type: ignore[no-untyped-call]
            [
                f"--ServerApp.root_dir={directory}",
                f"--LabApp.default_url=/lab/tree/{course.FIRST_LESSON}",
                "--allow-root",  # containers run as root
                *jupyter_arguments,
            ]
        )


def set_up(directory: Path | None, solutions: bool) -> Path:
    directory = course.working_folder(directory).resolve()
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file. Name a folder for the course.")
    names = [name for name in course.PARTS if solutions or name != "solutions"]
    try:
        copied = course.copy_course(map(folder, names), directory)
    except OSError as error:
        raise OSError(
            f"The course cannot be written to {directory}: {error.strerror}. "
            f"Name a folder of your own, as in `convlab lab ~/{course.USUAL_FOLDER}`."
        ) from error
    print(report(directory, copied), flush=True)
    return directory


def report(directory: Path, copied: course.Copied) -> str:
    lines = [
        f"The course is in {directory.resolve()}: "
        f"{len(copied.added)} files added, {len(copied.updated)} updated."
    ]
    if copied.kept:
        lines.append("Kept as you left them (rename one, and the next start brings a fresh copy):")
    for name in copied.kept:
        note = "  (the course has a newer version)" if name in copied.outdated else ""
        lines.append(f"  {name}{note}")
    return "\n".join(lines)
