"""What holds for every command: its outputs, repeated options, Ctrl-C and odd terminals."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from conftest import GOSSIPKNN, run_command
from typer.main import get_command
from typer.testing import CliRunner

from gossipknn.cli.app import app
from gossipknn.cli.destinations import REPORT, RESULTS, Output, check_outputs
from gossipknn.errors import InputError
from gossipknn.graph.graph import Graph

TABLE = "user,item,rating\nann,1,5\nann,2,4\n東京,1,5\n東京,3,2\ncat,2,4\ncat,3,4\n"


def invoke(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ml").mkdir()
    for name in "ml/ratings.csv", "other.csv":
        Path(name).write_text(TABLE, "utf-8")
    Path("ml/movies.csv").write_text("movieId,title\n1,Heat (1995)\n")
    Path("ml/links.csv").write_text("movieId,imdbId\n1,113277\n")
    for name in "page.html", "arrays.npz", "drawing.graphml":
        Path(name).write_text("<html>Mine</html>")
    pl.read_csv(TABLE.encode()).write_parquet("other.parquet")
    Path("link.csv").hardlink_to("ml/ratings.csv")
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        "build ml --out ml/movies.csv",
        "build ml --out ml/links.csv",
        "build ml/ratings.csv --out ml/titles.csv",  # It would be read as the titles.
        "build ml --out link.csv",
        "build ml --out other.parquet",
        "build ml --out arrays.npz",
        "build ml --out drawing.graphml",
        "export --out other.csv --broker mqtt://127.0.0.1:1",
        "launch ml --out other.csv",
        "simulate ml --out other.csv",
        "simulate ml --csv other.csv",
        "simulate ml --out new.csv --csv new.csv",
        "simulate ml --report page.html",
        "evaluate ml --report other.csv",
        "recommend --all --ratings ml --out other.csv",
    ],
)
def test_no_output_replaces_a_file_of_another_kind(folder, words):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*.*")}

    before = contents()
    with pytest.raises(InputError, match="cannot save to"):
        invoke(words)
    assert contents() == before


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".graphml"])
def test_a_graph_replaces_an_empty_file_or_a_graph(folder, suffix):
    (path := Path("graph" + suffix)).touch()
    for k in 2, 1:
        assert invoke(f"build ml --k {k} --out {path}").exit_code == 0
        assert Graph.load(path).k == k


def test_results_reports_and_films_are_each_known_again(folder):
    invoke("simulate ml --rounds 2 --csv results.txt --report run.htm")
    check_outputs([Output(Path("results.txt"), RESULTS), Output(Path("run.htm"), REPORT)])
    for _ in range(2):
        assert invoke("recommend --all --ratings ml --out films.csv").exit_code == 0


def test_an_option_with_one_value_is_never_given_twice():
    tried = 0
    for name, command in get_command(app).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                with pytest.raises(InputError, match=f"{option.opts[0]} is given 2 times"):
                    invoke(f"{name} {option.opts[0]} 1 {option.opts[-1]} 2")
                tried += 1
    assert tried > 50


@pytest.mark.parametrize("words", ["--k 10 --set k=20", "--set k=10 --set k=20"])
def test_a_setting_is_never_given_two_values(folder, words):
    with pytest.raises(InputError, match="k is given as both 10 and 20"):
        invoke(f"build ml --out graph.csv {words}")


def test_a_name_is_escaped_where_the_output_cannot_hold_it(folder):
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = run_command("neighbors", "ann", "--ratings", "ml", env=env)
    assert (done.returncode, r"\u6771\u4eac" in done.stdout) == (0, True)


def test_files_are_saved_though_nobody_reads_the_output(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*GOSSIPKNN, "simulate", "ml", "--rounds", "2", "--out", "graph.csv"]
    status = subprocess.call(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert (status, Path("graph.csv").exists()) == (0, True)


INTERRUPTED_IMPORT = """
import runpy, signal, sys
module, how = sys.argv[1:]

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(name, *_):
        if name == module and how == "swallowed":
            Garbage()
        elif name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if how == "plain":
                    raise
            raise ImportError("initialization failed")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
sys.argv[1:] = "build", "ml", "--out", "graph.csv"
runpy.run_module("gossipknn", run_name="__main__")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="Windows has other signals")
@pytest.mark.parametrize(
    ("module", "how"), [("typer", "plain"), ("numpy", "disguised"), ("numpy", "swallowed")]
)
def test_ctrl_c_while_starting_ends_it_quietly(folder, module, how):
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, module, how]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, Path("graph.csv").exists()) == (130, "", False)
