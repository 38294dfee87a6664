import json
import os
import re
import subprocess
import sys
import time
import zipfile
from importlib import metadata
from pathlib import Path
from unittest.mock import patch
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import pytest
from hatchling.builders.wheel import WheelBuilder

from convlab import doctor
from convlab.commands.cli import main
from convlab.commands.course import FIRST_LESSON
from convlab.core.installing import install_command

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(site), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):
        yield


def count(pattern):
    return len(list(ROOT.glob(pattern)))


def fetch_once_listening(url):
    """Jupyter prints its address a moment before it listens there."""
    for _ in range(300):
        try:
            with build_opener(ProxyHandler({})).open(url) as reply:
                return json.load(reply)
        except URLError as error:
            if not isinstance(error.reason, ConnectionRefusedError):
                raise
            time.sleep(0.1)
    pytest.fail("JupyterLab never listened")


def test_the_wheel_carries_the_kernels_and_the_widgets(unpacked_wheel):
    def files(root):
        found = (path for path in (root / "convlab").rglob("*") if path.is_file())
        return {path.relative_to(root) for path in found if path.suffix != ".pyc"}

    assert files(ROOT) <= files(unpacked_wheel)


def test_lab_from_the_wheel_serves_the_first_lesson(unpacked_wheel, tmp_path):
    command = [sys.executable, "-m", "convlab", "lab", "--", "--no-browser", "--ip=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(unpacked_wheel)}
    environment |= {"JUPYTER_CONFIG_DIR": str(tmp_path), "JUPYTER_RUNTIME_DIR": str(tmp_path)}
    server = subprocess.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, encoding="utf-8"
    )
    try:
        matches = (re.search(r"(http://127.0.0.1:\d+)(\S+)\?(token=\w+)", s) for s in server.stderr)
        address, page, token = next(filter(None, matches)).groups()
        lesson = fetch_once_listening(f"{address}/api/contents/{FIRST_LESSON}?{token}")["content"]
    finally:
        server.terminate()
        server.communicate()
    assert page == f"/lab/tree/{FIRST_LESSON}"
    assert "Start here" in lesson["cells"][0]["source"]
    course = tmp_path / "convlab-course"
    assert len(list(course.glob("notebooks/*.ipynb"))) == count("notebooks/*.ipynb")
    assert len(list(course.glob("exercises/*/*.ipynb"))) == count("exercises/*/*.ipynb")
    assert not (course / "solutions").exists()


def test_lab_adds_solutions_and_says_what_it_kept(tmp_path, capsys):
    with patch("jupyterlab.labapp.LabApp.launch_instance") as launch:
        main(["lab", str(tmp_path)])
        (tmp_path / FIRST_LESSON).write_text("my notes")
        assert main(["lab", str(tmp_path), "--solutions", "--", "--port", "9000"]) == 0
    assert launch.call_args.args[0][-2:] == ["--port", "9000"]
    assert re.search(rf"Kept as you left them.*\n  {FIRST_LESSON}\n", capsys.readouterr().out)
    assert (tmp_path / FIRST_LESSON).read_text() == "my notes"
    assert len(list(tmp_path.glob("solutions/*/*.ipynb"))) == count("solutions/*/*.ipynb")


def test_lab_can_copy_without_starting_jupyter(tmp_path):
    with patch("jupyterlab.labapp.LabApp.launch_instance") as launch:
        assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / FIRST_LESSON).exists() and not launch.called


def test_lab_refuses_a_file_for_a_folder(tmp_path, capsys):
    (tmp_path / "notes.ipynb").touch()
    assert main(["lab", str(tmp_path / "notes.ipynb")]) == 1
    assert "is a file" in capsys.readouterr().err


@pytest.mark.parametrize("inside", [".", "notebooks", "exercises/01_missing_channel"])
@pytest.mark.parametrize("given", [[], ["."]])
def test_lab_inside_its_own_course_opens_that_course(tmp_path, monkeypatch, inside, given):
    with patch("jupyterlab.labapp.LabApp.launch_instance") as launch:
        main(["lab", str(tmp_path)])
        before = set(tmp_path.rglob("*"))
        monkeypatch.chdir(tmp_path / inside)
        main(["lab", *given])
    assert f"--ServerApp.root_dir={tmp_path.resolve()}" in launch.call_args.args[0]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(("given", "made"), [("~/mine", "home/mine"), ("~no one", "~no one")])
def test_lab_reads_a_tilde_as_a_shell_would(tmp_path, monkeypatch, given, made):
    monkeypatch.chdir(tmp_path)
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(tmp_path / "home")
    with patch("jupyterlab.labapp.LabApp.launch_instance"):
        assert main(["lab", given]) == 0
    assert (tmp_path / made / FIRST_LESSON).exists()


def test_lab_in_a_read_only_folder_says_what_to_do(tmp_path, capsys):
    refusal = PermissionError(13, "Permission denied")  # root could write anywhere
    with patch("convlab.commands.course.write_whole", side_effect=refusal):
        assert main(["lab", str(tmp_path), "--copy-only"]) == 1
    assert re.search(r"Permission denied.*`convlab lab ~/convlab-course`", capsys.readouterr().err)


def test_doctor_finds_the_simulator(capsys):
    assert main(["doctor"]) == 0
    assert re.search(r"^simulator +ok", capsys.readouterr().out, re.MULTILINE)


def test_doctor_gives_a_command_for_each_missing_package(capsys):
    with patch.object(metadata, "version", side_effect=metadata.PackageNotFoundError):
        doctor.doctor()
    report = capsys.readouterr().out
    for name in (*doctor.NEEDED, "nbgrader"):
        assert re.search(rf"^{name} +no ", report, re.MULTILINE)
        assert f"`{install_command(name)}`" in report


def test_with_no_ziglang_all_but_the_simulator_works_and_doctor_says_so():
    code = """import sys, platform; sys.modules["ziglang"] = None
import convlab
print(convlab.explore([[1, 2]], [[3]]), convlab.conv2d([[1, 2]], [[3]]))
platform.system = lambda: "Darwin"
convlab.doctor.doctor()"""
    report = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "[[3 6]]" in report
    assert re.search(r"simulator +no .*macOS 13\.\s+Everything that runs no CUDA C works", report)


def test_importing_convlab_loads_no_jupyter_and_no_matplotlib():
    code = "import sys, convlab; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "IPython", "ipywidgets", "cupy", "PIL", "tqdm"} & set(loaded)
