"""``gcstan cache`` and ``gcstan doctor``."""

from argparse import Namespace

from gcstan.cli import options
from gcstan.cli.output import note, show


def add_commands(commands: options.Commands) -> None:
    cache = commands.add_parser("cache", help="list or clear the compiled programs")
    actions = cache.add_subparsers(title="actions", metavar="ACTION", required=True)
    options.add_command(actions, "list", list_programs, "list the compiled programs")
    parser = options.add_command(actions, "clear", clear_programs, "remove the compiled programs")
    parser.add_argument(
        "--toolchain", action="store_true", help="also remove the CmdStan that gcstan installed"
    )

    options.add_command(commands, "doctor", doctor, "show what is in use, and what is wrong")


def list_programs(arguments: Namespace) -> None:
    from gcstan.toolchain.cache import list_cache
    from gcstan.toolchain.folders import cache_folder

    entries = list_cache()
    for entry in entries:
        show(f"{entry.key}  {entry.size / 1e6:6.1f} MB  {entry.last_used:%Y-%m-%d %H:%M}  {entry.source}")
    note(f"Compiled programs in {cache_folder()}: {len(entries)}.")


def clear_programs(arguments: Namespace) -> None:
    from gcstan.toolchain.cache import clear_cache

    removed = clear_cache(toolchain=arguments.toolchain)
    show(f"Removed compiled programs: {len(removed)} ({sum(entry.size for entry in removed) / 1e6:.0f} MB).")


def doctor(arguments: Namespace) -> int:
    from gcstan.toolchain.doctor import examine

    checks = examine()
    for check in checks:
        show(check)
    return int(any(check.status == "problem" for check in checks))
