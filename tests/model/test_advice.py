"""The names and install commands that errors offer."""

import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from goldendb.model import extras
from goldendb.model.text import listed, suggestion


def test_a_long_list_is_cut_and_the_closest_names_lead():
    variants = [f"[n={n}]" for n in range(1000, 1500)]
    assert listed([*variants, "[n=90]"], 1, like="[n=9]") == "[n=90] and 500 more"


def test_a_name_that_resembles_none_gets_a_few_choices():
    advice = suggestion("zzz", [f"k{n}" for n in range(500)])
    assert advice == "Choose from: k0, k1, k2, k3, k4, k5, k6, k7 and 492 more"


def test_the_extras_are_those_of_the_package():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    declared = tomllib.loads(text)["project"]["optional-dependencies"]

    def packages(extra):
        for need in declared[extra]:
            yield from packages(need[9:-1]) if need.startswith("goldendb[") else [need]

    assert {name: tuple(packages(name)) for name in declared.keys() - {"test", "lint"}} == extras.EXTRAS


@pytest.mark.parametrize(
    ("has_pip", "has_uv", "start"),
    [
        (True, True, ["/my env/python", "-m", "pip", "install"]),
        (False, True, ["uv", "pip", "install", "--python", "/my env/python"]),
        (False, False, ["/my env/python", "-m", "ensurepip", "&&", "/my env/python", "-m", "pip", "install"]),
    ],
)
def test_install_advice_names_the_packages_and_the_running_python(monkeypatch, has_pip, has_uv, start):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip)
    monkeypatch.setattr(extras.shutil, "which", lambda _: has_uv)
    assert shlex.split(extras.install_command("parquet")) == [*start, "pyarrow>=16"]
