"""The top-level command, and the conversion of exceptions to messages and exit codes."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import click

import infrasharp

from . import calibration, evaluation, exit_codes, training, upsampling
from .diagnostics import print_diagnostic


class _OrderedGroup(click.Group):
    """A group whose help lists the commands in order of declaration."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    commands=[
        upsampling.run_upsample,
        upsampling.run_register,
        upsampling.run_batch,
        evaluation.run_compare,
        calibration.run_calibrate,
        calibration.run_import_rig,
        evaluation.run_demo,
        training.run_train,
        training.run_export,
    ],
    help=infrasharp.__doc__,
    no_args_is_help=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="infrasharp", message="%(package)s %(version)s")
def application() -> None:
    """The top-level command, which only dispatches."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on `argv`, by default `sys.argv[1:]`, and return the exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes over half a second
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name may be in any encoding
    try:
        with application.make_context("infrasharp", arguments) as context:
            return application.invoke(context) or exit_codes.SUCCESS
    except KeyboardInterrupt:
        return exit_codes.INTERRUPTED
    except click.exceptions.Exit as request:  # --help or --version
        return request.exit_code
    except click.UsageError as error:
        reason = " ".join(error.format_message().split()).removesuffix(".")
        command_path = error.ctx.command_path if error.ctx else "infrasharp"
        print_diagnostic(f"{reason}; see `{command_path} --help`")
        return exit_codes.USAGE_ERROR
    except infrasharp.RegistrationError as error:
        print_diagnostic(error)
        return exit_codes.REGISTRATION_FAILED
    except (infrasharp.InfrasharpError, OSError, MemoryError) as error:
        print_diagnostic(str(error) or "out of memory")
        return exit_codes.FAILURE
