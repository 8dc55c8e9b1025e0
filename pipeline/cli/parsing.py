"""Extensions to Click: space-separated lists, help sections, and dataclasses of options."""

import dataclasses
import functools
import glob
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .diagnostics import print_warnings

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_FLAG_PATTERN = re.compile(r"--|-[a-zA-Z]")  # excludes negative numbers


class Option(click.Option):
    """An option that `Command` lists under `section`, and that takes a list if `variadic`."""

    def __init__(
        self, *args: Any, section: str = "Options", variadic: bool = False, **settings: Any
    ) -> None:
        if variadic:
            settings["multiple"] = True
        super().__init__(*args, **settings)
        self.section = section
        self.variadic = variadic


class Command(click.Command):
    """A command that supports `Option`'s settings, and prints warnings as single lines."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        try:
            self._check_values_present(args[:end])
            return super().parse_args(ctx, self._expand_lists(args[:end]) + args[end:])
        except click.UsageError as error:
            error.ctx = ctx  # Click omits it from some errors; `main` names the command with it
            raise

    def invoke(self, ctx: click.Context) -> Any:
        with print_warnings():
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                section = option.section if isinstance(option, Option) else "Options"
                sections.setdefault(section, []).append(record)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)

    def _check_values_present(self, tokens: list[str]) -> None:
        """Reject `--output --strict`, which Click would parse as an output named "--strict"."""
        value_flags = {
            flag
            for option in self.params
            if isinstance(option, click.Option) and not option.is_flag
            for flag in option.opts
        }
        for token, next_token in itertools.pairwise(tokens):
            if token in value_flags and _FLAG_PATTERN.match(next_token):
                raise click.UsageError(f"Option {token!r} requires an argument.")

    def _expand_lists(self, tokens: list[str]) -> list[str]:
        """Rewrite `--methods a b` as `--methods a --methods b`, the form that Click parses."""
        variadic_flags = {
            flag
            for option in self.params
            if isinstance(option, Option) and option.variadic
            for flag in option.opts
        }
        expanded: list[str] = []
        list_flag = None
        for token in tokens:
            if _FLAG_PATTERN.match(token):
                list_flag = token if token in variadic_flags else None
            elif list_flag and expanded[-1] != list_flag:
                expanded.append(list_flag)
            expanded.append(token)
        return expanded


def expand_wildcards(
    _context: click.Context, _parameter: click.Parameter, values: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Expand `*` and `?` in a list of paths, which Windows shells pass literally."""
    expanded = []
    for value in values:
        pattern = str(value).replace("[", "[[]")
        matches = [] if Path(value).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        expanded += [type(value)(match) for match in matches] or [value]
    return tuple(expanded)


class OptionGroup:
    """The base of dataclasses whose fields are both options and keywords of a library function."""

    def to_keywords(self) -> dict[str, Any]:
        """Return the fields that have a value, so that the library's defaults apply to the rest."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}


def declare_option(help: str, *, flag: str | None = None, **settings: Any) -> Any:
    """Declare a field of an `OptionGroup`; `settings` are those of `Option`.

    The flag of a field named `learning_rate` is `--learning-rate`, unless `flag` overrides it.
    """
    return dataclasses.field(metadata={"flag": flag, "settings": {"help": help, **settings}})


def add_option_group(
    parameter: str, group_type: type[Any], section: str = "Options", prefix: str = ""
) -> Decorator:
    """Add the fields of `group_type` as options, and pass one instance of it as `parameter`.

    With `prefix="guide_"`, the flag of the field `select` is `--guide-select`.
    """
    fields = {prefix + field.name: field for field in dataclasses.fields(group_type)}

    def decorate(callback: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(callback)
        def invoke_callback(**arguments: Any) -> Any:
            values = {field.name: arguments.pop(name) for name, field in fields.items()}
            arguments[parameter] = group_type(**values)
            return callback(**arguments)

        for name, field in reversed(fields.items()):  # Click lists the last decorator first
            flag = field.metadata["flag"] or "--" + name.replace("_", "-")
            settings = field.metadata["settings"]
            click.option(flag, name, cls=Option, section=section, **settings)(invoke_callback)
        return invoke_callback

    return decorate
