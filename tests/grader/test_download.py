import zipfile

import pytest

from convlab_grader import download
from convlab_grader.download import list_download
from tests.grader.submissions import saved, zip_of


@pytest.fixture
def listed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def listed(content):
        (tmp_path / "class.zip").write_bytes(content)
        return {
            "/".join(each.place): each.cause
            for each in list_download(tmp_path / "class.zip", scratch)
        }

    return listed


@pytest.mark.parametrize("name", ["../x.ipynb", "a/../../x.ipynb", "/x.ipynb", "C:/x", "..\\x"])
def test_a_zip_that_leads_out_of_its_folder_is_refused(listed, tmp_path, name):
    with pytest.raises(ValueError, match="leads out of its folder"):
        listed(zip_of({"ann/p.ipynb": "", name: ""}))
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("limit", ["LARGEST_ZIP_MB", "MOST_FILES_IN_ZIP"])
def test_a_zip_past_a_limit_is_refused_before_it_is_unpacked(listed, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(download, limit, 1e-9)
    with pytest.raises(ValueError, match="is refused"):
        listed(zip_of({"ann/p.ipynb": "x"}))
    assert not list((tmp_path / "scratch").iterdir())


def test_a_students_zip_past_a_limit_costs_that_zip_alone(listed, monkeypatch):
    monkeypatch.setattr(download, "MOST_FILES_IN_ZIP", 3)
    found = listed(zip_of({"ann.zip": zip_of({"a": "", "b": ""}), "bo.zip": zip_of({"p": ""})}))
    assert found == {"ann.zip": "is refused: it holds more than 3 files", "bo.zip/p": ""}


@pytest.mark.parametrize("encoding", ["cp850", "cp437", "utf-8"])
def test_accents_survive_a_zip_that_does_not_name_its_encoding(listed, encoding):
    name = "Zoë Müller".encode(encoding)
    content = zip_of({f"{'x' * len(name)}/p": ""}).replace(b"x" * len(name), name)
    assert list(listed(content)) == ["Zoë Müller/p"]


def test_one_large_zip_never_gets_the_classmates_refused(listed, monkeypatch):
    monkeypatch.setattr(download, "MOST_FILES_IN_ZIP", 9)
    small, large = zip_of({"p": ""}), zip_of(dict.fromkeys("abcdef", ""))
    found = listed(zip_of({"ann.zip": large, "bo.zip": zip_of({"in.zip": small}), "cy.zip": small}))
    assert [name for name, fault in found.items() if fault] == ["ann.zip"]


def test_hidden_files_do_not_count_towards_a_limit(listed, monkeypatch):
    monkeypatch.setattr(download, "MOST_FILES_IN_ZIP", 3)
    assert "ann/p" in listed(zip_of({"ann/p": ""} | {f"ann/.venv/{n}": "" for n in range(9)}))


def test_a_damaged_member_costs_that_file_alone(listed):
    found = listed(zip_of({"ann": "one", "bo": "two"}).replace(b"two", b"owt"))
    assert found["ann"] == "" and found["bo"].startswith("cannot be unpacked")


def test_two_members_of_one_name_are_both_kept(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive, pytest.warns(match="Duplicate"):
        archive.writestr("p", "one")
        archive.writestr("p", "two")
    assert [each.path.read_bytes() for each in list_download(tmp_path / "a.zip", tmp_path)] == [
        b"one",
        b"two",
    ]


def test_what_is_no_zip_is_an_error(listed):
    with pytest.raises(ValueError, match="neither a folder nor a readable zip"):
        listed(zip_of({"ann/": ""})[:20])


def test_a_link_to_a_folder_is_listed_and_not_followed(tmp_path):
    root = saved(tmp_path / "in", {"ann/p": ""})
    try:
        (root / "bo").symlink_to(root)
    except OSError:
        pytest.skip("this account cannot make links")
    assert [each.cause for each in list_download(root, tmp_path)][
        -1
    ] == "is a link, which is not followed"
