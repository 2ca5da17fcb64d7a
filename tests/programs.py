"""Stan programs for tests that call cmdstanpy themselves."""

from cmdstanpy import CmdStanModel

from gcstan.toolchain.cache import compiled


def load_model(source):
    return CmdStanModel(exe_file=compiled(source))
