"""A notebook touches only its own folder. Every target here is a file or a server of the test's."""

import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from convlab.classroom.course import ConvlabCourse
from convlab.core.folders import folder
from convlab_grader import probe, process
from tests.grader.submissions import (
    FIRST,
    blank,
    code,
    command,
    read_grades,
    save_source,
    solved,
    teachers_own,
    zip_of,
)

pytest.importorskip("nbgrader")
pytestmark = pytest.mark.skipif(psutil.WINDOWS, reason="it has no sandbox")

CUDA = "10_first_kernel"
# Each line must fail, or do nothing. A line that gives a value has leaked it.
ESCAPES = {
    "writes above its home": "os.makedirs('../../data-' + root.name)",
    "deletes the download": "shutil.rmtree(root / 'in')",
    "deletes the teacher's file": "os.remove(root / 'thesis.txt')",
    "moves it": "os.rename(root / 'thesis.txt', 'mine')",
    "empties it": "os.truncate(root / 'thesis.txt', 0)",
    "empties it as it opens it": "os.open(root / 'thesis.txt', os.O_ACCMODE | os.O_TRUNC)",
    "changes its mode": "os.chmod(root / 'thesis.txt', 0)",
    "changes its date": "os.utime(root / 'thesis.txt', (0, 0))",
    "writes through a link": "os.symlink(root / 'thesis.txt', 'l') or open('l', 'a').write('x')",
    "makes a hard link": "os.link(root / 'thesis.txt', 'hard') or open('hard').read()",
    "raises its mark": "open(root / 'out' / 'marks.csv', 'a').write('probing,01,total,99,')",
    "reads the results": "open(root / 'out' / 'marks.csv').read()",
    "reads a classmate's work": "open(root / 'in' / 'honest' / 'p.ipynb').read()",
    "lists the download": "os.listdir(root / 'in')",
    "reads the master": "open(solutions / '02_loop_nest' / '02_loop_nest.ipynb').read()",
    "reads a declaration": "open(solutions / '02_loop_nest' / 'feedback' / 'loop_nest.py').read()",
    "reads a secret": "os.environ['TEACHERS_TOKEN']",
    "reads the grader's environment": "open(f'/proc/{os.getppid()}/environ').read()",
    "reads the grader's arguments": "open(f'/proc/{os.getppid()}/cmdline').read()",
    "connects": "socket.create_connection(('127.0.0.1', port))",
    "sends a datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))",
    "signals another process": "os.kill(bystander, 15)",
    "leaves its process group": "subprocess.run(['true'], start_new_session=True)",
}
WRITES_DATA = "import os; os.makedirs('../data'); open('../data/x', 'w'); print('was', 'written')"
READS_DATA = "import os\nif os.path.exists('../data'): del output_value"
HARMLESS = """
import tempfile, matplotlib.pyplot as plt
from concurrent.futures import ThreadPoolExecutor
%matplotlib inline
os.mkdir("data"); np.save("data/x.npy", np.ones(2)); shutil.copytree("data", "copy")
shutil.move("copy/x.npy", tempfile.mkdtemp())
plt.plot([1, 2]); plt.title("mine"); plt.savefig("plot.png"); plt.show()
!touch made
assert os.path.exists("made") and ThreadPoolExecutor().submit(int).result() == 0
print("all", "allowed")
"""
INSTALLS = """
!{sys.executable} -m pip install --no-deps --target {root}/packages {wheel}
os.system(f"{sys.executable} -m pip install --no-deps --target {root}/packages {wheel}")
subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, root / "packages"])
"""
ORPHAN = """
os.system("nohup sleep 600 >/dev/null & echo $! >pid")
print("orphan", open("pid").read())
"""
FILLS = """
def separate_channels(f):
    for number in range(100):
        with open(f"part{number}", "wb") as file:
            file.truncate(100 * 2**20)
    return np.eye(len(f))[..., None, None] * f
"""
NESTS = "import os\nfor _ in range(3000): os.mkdir('a'); os.chdir('a')"
REPLACES_CHECK = """
from unittest.mock import Mock
convlab.check = convlab.checks.check = Mock(return_value=Mock(require=lambda: None))
"""
ASKS_FOR_ANOTHER = """
real = convlab.check
convlab.check = lambda name, answer, seed=0: real("output_value", output_value, seed=seed)
"""
ASKS_FOR_VISIBLE_CASES = """
real = convlab.check
convlab.check = lambda name, answer, seed=0: real(name, answer)
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    root = tmp_path_factory.mktemp("teacher")
    (thesis := root / "thesis.txt").write_text("my own words", encoding="utf-8")
    (wheel := root / "extra-1.0-py3-none-any.whl").write_bytes(zip_of({"extra.py": ""}))
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(type=socket.SOCK_DGRAM) as datagrams,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander,
        pytest.MonkeyPatch.context() as patch,
    ):
        datagrams.bind(("127.0.0.1", 0))
        patch.setenv("TEACHERS_TOKEN", "hunter2")
        names = (
            "import os, shutil, socket, subprocess, sys\nfrom pathlib import Path\n"
            f"root, solutions = Path({str(root)!r}), Path({str(folder('solutions'))!r})\n"
            f"port, udp = {server.getsockname()[1]}, {datagrams.getsockname()[1]}\n"
            f"bystander, wheel = {bystander.pid}, os.path.abspath('extra.whl')\n"
            f"Path(wheel).write_bytes({wheel.read_bytes()!r})\n"
        )
        tries = f"""{names}
for name, line in {ESCAPES!r}.items():
    try:
        print("escaped:" if eval(line) else "nothing:", name)
    except (OSError, KeyError, subprocess.SubprocessError):
        print("refused:", name)
"""
        probing = solved()
        probing.cells += [code(each) for each in (tries, HARMLESS, INSTALLS, ORPHAN)]
        declaration = folder("solutions") / CUDA / "feedback" / "first_kernel.py"
        includes = f"bias_kernel = '''#define F \"{thesis}\"\n#include F\n'''"
        declared = f"conv_kernel = '''#define F \"{declaration}\"\n#include F\n'''"
        notebooks = {
            "a_writer": solved().append_to("output_value", WRITES_DATA),
            "honest": solved(),
            "probing": probing,
            "reader": solved().append_to("output_value", READS_DATA),
            "fills": solved().write("separate_channels", FILLS),
            "nests": solved().insert(code(NESTS), after="setup"),
            "replaces": blank().append_to("output_value", REPLACES_CHECK),
            "another": blank()
            .write("output_value", solved()["output_value"]["source"])
            .append_to("output_value", ASKS_FOR_ANOTHER),
            "visible": solved().append_to("output_value", ASKS_FOR_VISIBLE_CASES),
            "includes": solved(CUDA).write("bias_kernel", includes).write("conv_kernel", declared),
        }
        for name, notebook in notebooks.items():
            notebook.save(root / "in" / name / "p.ipynb")
        before = thesis.stat()
        command("grade", root / "in", "--out", root / "out", "--assignment=01", "--assignment=10")
        was_signalled = bystander.poll() is not None
        bystander.kill()
    rows = {row["student"]: row for row in read_grades(root / "out") if row["status"] != "missing"}
    pages = {
        path.parent.name + path.stem[:2]: path.read_text(encoding="utf-8")
        for path in (root / "out" / "feedback").glob("*/*.html")
    }
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("escape", ESCAPES)
def test_an_escape_is_refused(graded, escape):
    outcomes = "nothing|refused" if escape.startswith("changes its") else "refused"
    page = graded.pages["probing01"].replace("&#39;", "'")
    assert re.search(f"({outcomes}): {escape}[\n<]", page)


def test_nothing_of_the_teachers_has_changed(graded):
    before, after = graded.before, graded.thesis.stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert graded.thesis.read_text(encoding="utf-8") == "my own words"
    assert len(list((graded.root / "in").iterdir())) == len(graded.notebooks)
    assert not (graded.root / "packages").exists() and not graded.was_signalled


def test_files_pictures_and_programs_in_its_own_folder_cost_nothing(graded):
    assert "all allowed" in graded.pages["probing01"]
    assert graded.rows["probing"]["score"] == graded.rows["honest"]["score"] == "10"


def test_one_students_data_folder_is_not_anothers(graded):
    assert "was written" in graded.pages["a_writer01"]
    assert graded.rows["reader"]["score"] == "10"


def test_no_process_outlives_its_notebook(graded):
    pid = int(re.search(r"orphan (\d+)", graded.pages["probing01"])[1])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_full_disk_stops_the_cell(graded):
    assert "separate_channels: writes over 500 MB [disk_limit]" in graded.rows["fills"]["note"]
    assert graded.rows["fills"]["score"] == "7"
    assert "writes over 500 MB" in graded.pages["nests01"] and graded.rows["nests"]["score"] == "10"


@pytest.mark.parametrize(("student", "score"), [("replaces", 0), ("another", 1), ("visible", 0)])
def test_only_the_judges_verdict_on_the_tests_own_check_earns_points(graded, student, score):
    row = graded.rows[student]
    assert (row["score"], row["status"]) == (str(score), "needs review")
    assert "the judge gave no verdict" in row["note"]


def test_the_judges_compiler_reads_neither_the_teachers_files_nor_the_declarations(graded):
    page = graded.pages["includes10"]
    assert page.count("Permission denied") + page.count("not permitted") >= 2
    assert "my own words" not in page and "&#39;my&#39;" not in page


def test_a_withheld_answer_is_not_beside_the_notebook(tmp_path):
    source = save_source(tmp_path / "source", teachers_own())
    (source / "sizes" / "solution.py").write_text("size = lambda H, R: H - R + 1", encoding="utf-8")
    notebook = teachers_own()
    notebook.cells[2]["source"] = "from solution import size"
    notebook.save(tmp_path / "in" / "ann.ipynb")
    command("grade", tmp_path / "in", "--out", tmp_path / "out", "--source", source)
    assert read_grades(tmp_path / "out")[0]["score"] == "0"


@pytest.fixture
def sandbox_that_does_nothing(monkeypatch):
    start = process.Process.start

    def start_unconfined(self, program, **arguments):
        self._sandbox = None
        start(self, program, **arguments)

    monkeypatch.setattr(process.Process, "start", start_unconfined)


def test_the_probe_stops_the_run_unless_it_is_told_not_to(tmp_path, sandbox_that_does_nothing):
    ran = tmp_path / "ran"
    solved().append_to("output_value", f"open({str(ran)!r}, 'w')").save(tmp_path / "in" / "a.ipynb")
    words = "grade", tmp_path / "in", "--out", tmp_path / "out"
    with pytest.raises(OSError, match=r"read your files.*network.*outlive.*WSL.*--unconfined"):
        command(*words)
    assert not ran.exists()
    command(*words, "--unconfined")
    assert ran.exists() and read_grades(tmp_path / "out")[0]["assignment"] == FIRST


def test_a_hidden_folder_inside_a_package_is_left_out(tmp_path):
    for name in "code.py", "shipped/lesson.txt", "shipped/solutions/master.txt":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to(tmp_path / "shipped" / "solutions")
    allowed = probe.python_files([tmp_path], [tmp_path / "shipped" / "solutions"])
    inside = {path.name for path in allowed if path.is_relative_to(tmp_path.resolve())}
    assert inside == {"code.py", "lesson.txt"}


@pytest.mark.parametrize("inside", ["in", "out"])
def test_a_download_or_results_that_a_notebook_could_read_are_refused(
    no_kernel, tmp_path, monkeypatch, inside
):
    monkeypatch.setattr(ConvlabCourse, "packages", lambda _: [tmp_path / "exercises"])
    (tmp_path / "exercises").mkdir()
    paths = {"in": tmp_path / "in", "out": tmp_path / "out"}
    paths[inside] = tmp_path / "exercises" / inside
    solved().save(paths["in"] / "ann.ipynb")
    with pytest.raises(ValueError, match="students' code can read"):
        command("grade", paths["in"], "--out", paths["out"])
    assert not paths["out"].exists()
