"""`convlab diagnose` on files as people save them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import convlab
from convlab.commands.cli import main

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(1, 2, 5, 7)).astype("f4"), RNG.normal(size=(4, 2, 2, 3)).astype("f4")
Y = convlab.conv2d(X, W)


def text(name, content, encoding="utf-8"):
    return lambda a: (Path(name).write_bytes(content(a).encode(encoding)), name)[1]


def saved(name, save):
    return lambda a: (save(name.partition(":")[0], a), name)[1]


FORMS = {
    "npy": saved("a.npy", np.save),
    "big-endian, column-major": saved("a.npy", lambda f, a: np.save(f, a.astype(">f4", "F"))),
    "npz": saved("a.npz", np.savez_compressed),
    "a member": saved("a.npz:b", lambda f, a: np.savez(f, a=0, b=a)),
    "safetensors": saved("a.safetensors", lambda f, a: save_file({"a": a}, f)),
    "raw": saved("a.bin", lambda f, a: a.tofile(f)),
    "raw doubles": saved("a.raw", lambda f, a: a.astype(float).tofile(f)),
    "savetxt": saved("a.txt", lambda f, a: np.savetxt(f, a.ravel(), header="a dump")),
    "csv": saved("a.csv", lambda f, a: np.savetxt(f, a.reshape(2, -1), delimiter=",")),
    "print": text("a.txt", str),
    "repr": text("a.txt", repr),
    "json": text("a.json", lambda a: json.dumps(a.tolist())),
    "C": text("a.txt", lambda a: "{" + ", ".join(f"{v:.9f}f" for v in a.flat) + "};"),
    "PowerShell": text("a.txt", lambda a: "\r\n".join(map(str, a.flat)), "utf-16"),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in ("x", X), ("w", W), ("y", Y):
        np.save(name, array)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("form", FORMS)
def test_each_operand_in_each_form(form, place, capsys):
    paths = ["x.npy", "w.npy", "y.npy"]
    paths[place] = FORMS[form]((X, W, Y)[place])
    assert main(["diagnose", *paths]) == 0, capsys.readouterr()
    assert main(["diagnose", *paths, "--flip"]) == 1
    assert "flipped_filter" in capsys.readouterr().out


def test_python_takes_paths():
    Y.tofile("y.bin")
    diagnosis = convlab.diagnose("x.npy", Path("w.npy"), "y.bin")
    assert diagnosis
    assert "got was read as float32" in diagnosis.text


def test_a_dump_of_another_size_may_be_the_mistake(capsys):
    convlab.conv2d(X, W, padding=(0, 1)).tofile("y.bin")
    assert main(["diagnose", "x.npy", "w.npy", "y.bin", "--padding", "1,1"]) == 1
    assert "ignored_setting" in capsys.readouterr().out


def test_raw_int8_with_its_scales(capsys):
    x = convlab.quantize(X, 0.02, -3, "int8")
    w = convlab.quantize(W, [0.02, 0.03, 0.04, 0.05], 0, "int8", 0)
    y = convlab.conv2d_quantized(x, w, scale=0.1, zero_point=5)
    for name, array in {"x": x.values, "w": w.values, "y": y.values, "s": w.scale}.items():
        array.tofile(f"{name}.bin")
    command = "diagnose x.bin w.bin y.bin --dtype int8 --x-shape 1x2x5x7 --w-shape 4,2,2,3 "
    command += (
        "--got-shape 1x4x4x5 --x-scale 0.02 --x-zero-point -3 --w-scale s.bin --got-scale 0.1"
    )
    assert main([*command.split(), "--got-zero-point", "5"]) == 0
    assert main(command.split()) == 1
    assert "constant offset" in capsys.readouterr().out


def huge(path):
    with Path(path).open("wb") as file:
        file.truncate(2**30 + 1)


def of_an_unknown_version(name):
    np.savez(name, Y)
    data = bytearray(Path(name).read_bytes())
    data[data.rindex(b"PK\1\2") + 6] = 200
    Path(name).write_bytes(data)


BAD = {
    "would fit float16, bfloat16 or int16": ("y.bin --got-dtype float32", Y.astype("f2").tobytes()),
    "Say which": ("y.bin", Y.astype("f2").tobytes()),
    "Check the shape": ("y.bin", Y.tobytes()[:-1]),
    "is empty": ("y.bin", b""),
    "could run code": ("y.pt", pickle.dumps(Y)),
    "cannot be read as arrays": ("y.npz", b"PK\3\4 cut off"),
    "cannot be read as arrays of": ("y.safetensors", b"\xff" * 99),
    "y.npy cannot be read": ("y.npy", lambda f: np.save(f, np.array([{}]), allow_pickle=True)),
    "cannot be read as arrays of numbers": ("y.npz", of_an_unknown_version),
    "magic string": ("y.npy", lambda f: (np.savez("y.npz", Y), Path("y.npz").rename(f))),
    "Name one array": ("y.npz", lambda f: np.savez(f, Y, Y)),
    "past the limit": ("y.bin", huge),
    "line 1: 'value' is not a number": ("y.csv", b"value\n1.5\n"),
    "Print every value": ("y.txt", str(np.arange(2000)).encode()),
    "decimal mark": ("y.csv", b"1,5;2,5\n"),
    "a cell is empty": ("y.csv", b"1.5,,2.5\n"),
    "'#DIV/0!' is not a number": ("y.csv", b"1.5,#DIV/0!,2.5\n"),
    "line 2: a cell is empty": ("y.csv", b"1.5,2.5\n,3.5\n"),
    "not the shape": ("y.txt --got-shape 2x2", b"1 2 3"),
    "There is no file": ("nothing.npy", lambda f: None),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(cause, capsys):
    arguments, content = BAD[cause]
    name = arguments.split()[0]
    content(name) if callable(content) else Path(name).write_bytes(content)
    assert main(["diagnose", "x.npy", "w.npy", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_shape_that_nothing_settles_is_asked_for(capsys):
    X.tofile("x.bin"), Y.tofile("y.bin")
    assert main(["diagnose", "x.bin", "w.npy", "y.bin"]) == 2
    assert "--x-shape" in capsys.readouterr().err
    assert main(["diagnose", "x.bin", "w.npy", "y.bin", "--x-shape", "1x2x5x7"]) == 0


@pytest.mark.parametrize(
    ("data", "said"),
    [(Y.astype(">f4").tobytes(), "big-endian"), (bytes(16) + Y.tobytes(), "its first 4 values")],
    ids=["big-endian", "header"],
)
def test_a_right_result_that_is_dumped_wrongly(data, said):
    Path("y.bin").write_bytes(data)
    assert said in convlab.diagnose(X, W, "y.bin").text
