"""The layout of `--help`: commands and options under headings."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import click

COMMANDS_BY_TASK = {
    "Getting started": ("init", "run", "approve", "capture", "doctor"),
    "Inspecting results": ("status", "show", "diff", "history", "report", "sql"),
    "Finding faults and their causes": ("triage", "explain", "bisect", "explore", "replay", "repro"),
    "Deciding on results": ("review", "reject", "undo", "log"),
    "Performance": ("trends", "calibrate"),
    "Compiling without running": ("build", "compile"),
    "Maintaining the database": ("mv", "prune", "merge", "gc", "check"),
}


def write_commands(commands: Mapping[str, click.Command], formatter: click.HelpFormatter) -> None:
    """Lists the commands by task. A long summary is wrapped, where click would cut it off."""
    width = max(map(len, commands))
    for task, names in COMMANDS_BY_TASK.items():
        with formatter.section(task):
            formatter.write_dl([(name.ljust(width), _summary(commands[name])) for name in names])


def _summary(command: click.Command) -> str:
    return inspect.cleandoc(command.help or "").partition("\n\n")[0]


class SectionedCommand(click.Command):
    """A command whose options are listed under headings. `sections` gives the flags under each."""

    def __init__(self, *args: Any, sections: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        by_flag = {flag: option for option in options for flag in option.opts}
        sections = {title: [by_flag[flag] for flag in flags] for title, flags in self.sections.items()}
        others = [option for option in options if not any(option in own for own in sections.values())]
        for title, own in {**sections, "Other options": others}.items():
            with formatter.section(title):
                formatter.write_dl(
                    [row for option in own if (row := option.get_help_record(ctx))], col_max=22
                )
