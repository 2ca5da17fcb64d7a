"""What the printed program says. `python -m tests.printed.test_source` renews the snapshots."""

import re
import subprocess
from pathlib import Path

import pytest

import gcstan
from gcstan.families.registry import NAMES
from gcstan.stancode import functions_for, source_folder
from gcstan.toolchain.cmdstan import require_cmdstan
from tests.printed.cases import MODELS, WRAPPED, data, model, outside_functions

SNAPSHOTS = {
    name: Path(__file__).parent / "snapshots" / f"{name}.stan" for name in ("readme", "inflation", "poisson")
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshots(name):
    assert model(name).stan_code == SNAPSHOTS[name].read_text(encoding="utf-8")


def test_the_manual_shows_the_readmes_program():
    shown = outside_functions(model("readme").stan_code)
    assert shown.count("\n") <= 70
    assert f"```stan\n{shown}```" in (Path(__file__).parents[2] / "docs" / "stan.md").read_text(
        encoding="utf-8"
    )


def test_a_program_holds_only_what_its_formula_needs():
    code = gcstan.Model("y ~ x + (1|g)", data(), family="poisson").stan_code
    assert re.findall(r"^  \w+ (\w+)\(.*\{$", code, re.MULTILINE) == ["in_data_units", "pc_scale_lpdf"]
    assert not re.search("alpha|edges|offset|link", code)


def test_every_stan_function_is_found():
    sources = "".join(file.read_text(encoding="utf-8") for file in source_folder("stan").rglob("*.stan"))
    lines = [line for line in sources.splitlines() if line.strip()]
    assert sorted(line for line in functions_for(sources).splitlines() if line.strip()) == sorted(lines)


def check_syntax(code, folder):
    (folder / "model.stan").write_text(code, encoding="utf-8")
    checked = subprocess.run(
        [require_cmdstan().home / "bin" / "stanc", folder / "model.stan"], capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.parametrize("name", MODELS)
def test_stan_accepts_both_programs_of_every_term_and_prior(name, tmp_path):
    check_syntax(model(name).stan_code, tmp_path)
    check_syntax(model(name).sampler_code, tmp_path)


@pytest.mark.parametrize("response", ["y", WRAPPED])
@pytest.mark.parametrize("family", NAMES)
def test_stan_accepts_every_family(family, response, tmp_path):
    varying = {} if family.endswith(("poisson", "jittered")) or response == "y" else {"dispersion": "~ z"}
    check_syntax(gcstan.Model(f"{response} ~ x", data(), family=family, **varying).stan_code, tmp_path)


if __name__ == "__main__":
    for name, path in SNAPSHOTS.items():
        path.write_text(model(name).stan_code, encoding="utf-8")
