"""`--help`."""

import re

import click
import pytest
from click.testing import CliRunner

from goldendb.cli import main


def help_of(*command: str, width: int = 80) -> str:
    result = CliRunner().invoke(main, [*command, "--help"], terminal_width=width)
    assert result.exit_code == 0
    return result.output


def test_every_command_is_listed_once_under_a_task():
    listing = help_of().partition("Getting started:")[2]
    assert sorted(re.findall(r"^  (\w+)  ", listing, re.M)) == sorted(main.commands)


@pytest.mark.parametrize("width", [50, 80, 120])
def test_no_summary_is_cut_off(width):
    shown = "".join(help_of(width=width).split())
    summaries = {name: command.help.splitlines()[0] for name, command in main.commands.items()}
    assert [name for name, text in summaries.items() if name + "".join(text.split()) not in shown] == []


def test_every_option_is_described_in_a_sentence():
    options = [(n, p) for n, c in main.commands.items() for p in c.params if isinstance(p, click.Option)]
    sentence = re.compile(r"[A-Z].* .*\.( \[.*\])?")
    assert [(name, p.name) for name, p in options if not sentence.fullmatch(p.help or "")] == []


def test_every_argument_is_described():
    arguments = [(c, p) for c in main.commands.values() for p in c.params if isinstance(p, click.Argument)]
    words = [(c, re.search("[A-Z]+", p.metavar or p.name.upper())[0]) for c, p in arguments]
    assert [(command.name, word) for command, word in words if word not in command.help] == []


def test_the_sections_of_run_hold_each_of_its_options_once():
    shown = re.findall(r"^  (-[-\w]+)", help_of("run"), re.M)
    flags = [param.opts[0] for param in main.commands["run"].params if isinstance(param, click.Option)]
    assert sorted(shown) == sorted([*flags, "-h"])
