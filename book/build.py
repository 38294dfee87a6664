"""Build the course and the manual as a static site.

uv run --group book python book/build.py [OUT]
"""

import base64
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jinja2 import Template
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from sphinx.cmd.build import build_main

from convlab.viz.svg import LEGIBLE

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PARTS = {
    "Lessons": "notebooks/*.ipynb",
    "Assignments": "exercises/*/*.ipynb",
    "Words": "notebooks/glossary.md",
    "Manual": "docs/*.md",
    "Project": "C*.md",  # CHANGELOG and CONTRIBUTING
}
PICTURE = Template((HERE / "templates/picture.html").read_text("utf-8"), autoescape=True)
LINK = re.compile(r"\[([^\]]*)\]\((?!https?:|#)([^)#\s]+)(#[^)\s]*)?\)")
READING_ONLY = """```{note}
Here the explorers answer to pointing and to keys. To change their settings or run the code, \
[set the course up](../docs/setup.md).
```"""
# Run before a lesson, so that each explorer also gives the page that `save` would write.
GIVE_PAGES = """
from convlab.viz import Explorer
from convlab.viz.style import Theme
get_ipython().display_formatter.formatters["text/html"].for_type(
    Explorer, lambda explorer: explorer._html(Theme("transparent", "CanvasText")).decode()
)
"""
IN_A_FRAME = """<style>
:root { color-scheme: light dark; }
body { margin: 0; }
</style>
<script>
const page = document.documentElement;
new ResizeObserver(() => parent.postMessage(page.offsetHeight + 2, "*")).observe(page);
</script>"""


def build(out: Path) -> int:
    """Returns Sphinx's exit code. Any warning, such as for a broken link, is a failure."""
    with TemporaryDirectory() as scratch:
        source, index = Path(scratch, "source"), (ROOT / "README.md").read_text("utf-8")
        found = {caption: sorted(ROOT.glob(pattern)) for caption, pattern in PARTS.items()}
        # In the order of the README's table, and then any page that it leaves out.
        found["Manual"].sort(key=lambda page: (page.name not in index, index.rfind(page.name)))
        pages = [page for part in found.values() for page in part]
        for page in pages:
            staged = source / page.relative_to(ROOT)
            staged.parent.mkdir(parents=True, exist_ok=True)
            if page.suffix == ".md":
                staged.write_text(relink(page.read_text("utf-8"), page, pages, source), "utf-8")
                continue
            notebook = with_pictures(page, out)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    cell.source = relink(cell.source, page, pages, source)
            nbformat.write(notebook, staged)
        index = relink(index, ROOT / "README.md", pages, source)
        for caption, part in found.items():
            names = "\n".join(page.relative_to(ROOT).as_posix() for page in part)
            index += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"
        (source / "index.md").write_text(index, "utf-8")
        options = ["-q", "-W", "-c", HERE, "-d", Path(scratch, "doctrees"), source, out]
        return build_main(list(map(str, options)))


def relink(text: str, page: Path, pages: list[Path], source: Path) -> str:
    """The README is the front page, another file is a download, and a folder is no link."""

    def moved(link: re.Match[str]) -> str:
        target = (page.parent / link[2]).resolve()
        if target == ROOT / "README.md":
            return link[0].replace("README.md", "index.md")
        if target in pages or not target.exists():
            return link[0]
        if target.is_dir() or target.suffix in (".md", ".ipynb"):
            return link[1]
        (source / target.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(target, source / target.relative_to(ROOT))
        return link[0]

    return LINK.sub(moved, text)


def with_pictures(path: Path, out: Path) -> nbformat.NotebookNode:
    """The notebook with its saved outputs: stills as images, and explorers as frames."""
    notebook = nbformat.read(path, 4)
    frames = explorer_pages(path)
    pages = iter(frames)
    folder = out / path.parent.relative_to(ROOT)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    for number, output in enumerate(outputs):
        if not (about := _about(output)):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        name, page = f"{path.stem}-{number}", next(pages, None) if _is_explorer(output) else None
        if page:
            (folder / f"{name}.html").write_text(page + IN_A_FRAME, "utf-8")
        else:
            (folder / f"{name}.png").write_bytes(base64.b64decode(output.data["image/png"]))
        least_width = round(LEGIBLE * about["width"])
        markup = PICTURE.render(about, name=name, is_page=bool(page), least_width=least_width)
        output.data, output.metadata = {"text/html": markup}, {}
    for cell in notebook.cells:
        cell.metadata = {}
    if frames:
        title, _, rest = notebook.cells[0].source.partition("\n")
        notebook.cells[0].source = f"{title}\n\n{READING_ONLY}\n{rest}"
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    return notebook


def explorer_pages(path: Path) -> list[str]:
    """Run a lesson as far as its last explorer, since what it saves of one is only a picture."""
    notebook = nbformat.read(path, 4)
    while notebook.cells and not any(map(_is_explorer, notebook.cells[-1].get("outputs", []))):
        notebook.cells.pop()
    if not notebook.cells:
        return []
    for cell in notebook.cells:
        cell.get("outputs", []).clear()
    notebook.cells.insert(0, nbformat.v4.new_code_cell(GIVE_PAGES))
    client = NotebookClient(
        notebook, store_widget_state=False, extra_arguments=["--log-level=ERROR"]
    )
    try:
        client.execute(cwd=path.parent)
    except CellExecutionError as error:
        if error.ename != "ConnectionError":
            raise
        print(f"{path.name} needs the network to run, so its explorers stay pictures.")
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data["text/html"] for output in outputs if _is_explorer(output)]


def _about(output: nbformat.NotebookNode) -> dict:
    about = output.get("metadata", {}).get("image/png", {})
    return about if "convlab" in about else {}


def _is_explorer(output: nbformat.NotebookNode) -> bool:
    return "explorer" in _about(output).get("convlab", {})


if __name__ == "__main__":
    out = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "book"
    status = build(out.resolve())
    print(f"The book is at {out / 'index.html'}" if status == 0 else "The book has faults.")
    sys.exit(status)
