"""The manual's examples run."""

import re
import runpy
import shlex
from pathlib import Path

import polars as pl
import pytest

from vicinal.data.synthetic import factory, factory_pipes

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text() and page.name != "api.md"
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, network, write, cli, tmp_path, monkeypatch):
    write("machines.csv", network[0])
    write("links.csv", network[1])
    write(
        "molecules.csv",
        "smiles,solubility\n" + "".join(f"{'C' * n}{end},{1.5 - n / 2}\n" for n in range(1, 9) for end in "NOS"),
    )
    readings = factory(500, drift_from=420)
    write("normal.csv", readings[:400])
    write("today.csv", readings[400:])
    write("pipes.csv", factory_pipes())
    write("batches.csv", readings[:200].with_columns(grade=pl.col("pressure_2") > 2.5).drop("pressure_2"))
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^vicinal (.*)", code, re.MULTILINE) if language == "sh" else []:
            assert cli(*shlex.split(command, comments=True))[0] == 0, command


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run docs/make_api.py"
