import asyncio
import os
import shutil
import subprocess

import pytest

from gcstan.errors import ToolchainError
from gcstan.toolchain import install
from gcstan.toolchain.build import _only_its_distributions
from gcstan.toolchain.cache import clear_cache, compiled
from gcstan.toolchain.cmdstan import CmdStan, find_cmdstan, own_prefix, require_cmdstan
from gcstan.toolchain.doctor import examine
from tests.programs import load_model
from tests.toolchain.conftest import write_cmdstan, write_program


@pytest.fixture
def installs(stand_in, monkeypatch):
    """No CmdStan anywhere, and a download that is only recorded."""
    prefixes = []

    async def download(prefix, downloads, progress):
        prefixes.append(prefix)
        write_cmdstan(prefix / "bin/cmdstan")

    monkeypatch.delenv("CMDSTAN")
    monkeypatch.setattr(install, "_install", download)
    return prefixes


def problems():
    return " ".join(check.detail for check in examine() if check.status == "problem")


def test_cmdstan_is_installed_once_and_announced(installs, capsys):
    assert find_cmdstan() is None
    assert not problems()
    assert require_cmdstan() == require_cmdstan()
    assert installs == [own_prefix()]
    assert capsys.readouterr().err.count("conda-forge") == 1
    clear_cache(toolchain=True)
    assert not own_prefix().exists()


def test_installing_works_inside_a_running_event_loop(installs):
    async def notebook_cell():
        return require_cmdstan()

    assert asyncio.run(notebook_cell()).version == (2, 39, 0)


def test_a_failed_install_is_explained_and_starts_afresh(installs, monkeypatch):
    async def fail(prefix, downloads, progress):
        write_cmdstan(prefix / "bin/cmdstan")
        raise OSError("no route")

    with monkeypatch.context() as offline:
        offline.setattr(install, "_install", fail)
        with pytest.raises(ToolchainError, match="no route"):
            require_cmdstan()
    assert find_cmdstan() is None
    assert require_cmdstan().origin == "installed by gcstan"


def test_a_mac_without_apples_sdk_is_told_so_before_the_download(installs, stand_in, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(stand_in.folder), prepend=os.pathsep)
    write_program(stand_in.folder / "xcrun", "#!/bin/sh\nexit 1\n")
    with pytest.raises(ToolchainError, match="xcode-select --install"):
        require_cmdstan()
    assert "xcode-select" in problems()
    assert not installs
    write_program(stand_in.folder / "xcrun", "#!/bin/sh\necho /SDKs/MacOSX.sdk\n")
    assert require_cmdstan().origin == "installed by gcstan"


def test_a_folder_that_gcstan_did_not_make_is_not_replaced(installs):
    own_prefix().mkdir(parents=True)
    (own_prefix() / "thesis.tex").touch()
    with pytest.raises(ToolchainError, match="Set GCSTAN_CACHE"):
        require_cmdstan()
    assert (own_prefix() / "thesis.tex").exists()


def test_the_users_newest_working_cmdstan_is_preferred(installs, stand_in):
    write_cmdstan(stand_in.folder / ".cmdstan/cmdstan-2.9.0", "2.9.0")
    assert require_cmdstan().origin == "installed by gcstan"
    homes = [write_cmdstan(stand_in.folder / f".cmdstan/cmdstan-{v}", v) for v in ("2.37.0", "2.100.0")]
    assert require_cmdstan().home == homes[-1]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("cmdstan/makefile", "", "There is no CmdStan in"),
        ("cmdstan/makefile", "CMDSTAN_VERSION := 2.30.1", "2.30.1 .* older than 2.37.0"),
        ("cmdstan/make/local", "CXX = ccache absent-c++ -m64", "needs a C.. compiler"),
    ],
)
def test_a_named_cmdstan_that_cannot_work_is_an_error(stand_in, file, text, cause):
    assert not problems()
    (stand_in.folder / file).write_text(text)
    with pytest.raises(ToolchainError, match=cause) as error:
        compiled("a")
    assert str(error.value) == problems()
    assert not stand_in.builds


def test_a_read_only_cmdstan_works_if_built_and_is_explained_if_not(stand_in, monkeypatch):
    # File modes do not bind root, who may be running the tests.
    monkeypatch.setattr(CmdStan, "is_writable", False)
    assert compiled("a").exists()
    with pytest.raises(ToolchainError, match="read-only"):
        compiled("denied")
    (stand_in.home / "src/cmdstan/main.o").unlink()
    with pytest.raises(ToolchainError, match="read-only"):
        compiled("b")
    assert "make build" in problems()
    assert len(stand_in.builds) == 2


def test_the_doctor_runs_the_compiler(stand_in):
    assert "Stand-in compiler" in "\n".join(map(str, examine()))
    (stand_in.folder / "g++").write_text("#!/bin/sh\nexit 1\n")
    assert "does not run" in problems()


def test_a_program_gets_the_headers_of_its_distributions_alone():
    source = "model { x ~ normal (0, 1); target += student_t_lupdf(x | 3, 0, 1) + gamma_count_lpmf(y | x); }"
    flags = _only_its_distributions(source, require_cmdstan())
    assert all(f"/{name}.hpp" in flags for name in ("normal_lpdf", "normal_lccdf", "student_t_lpdf"))
    assert "gamma" not in flags and "lognormal" not in flags


def test_stans_own_error_reaches_the_user():
    with pytest.raises(ToolchainError, match=r"(?s)Semantic error.*nowhere"):
        compiled("model { nowhere ~ normal(0, 1); }")


@pytest.mark.long
def test_a_real_toolchain_installs_and_compiles_under_an_awkward_path(tmp_path, monkeypatch):
    folder = tmp_path / "My Files (old), [é]"
    monkeypatch.setenv("GCSTAN_CACHE", str(folder))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CXXFLAGS", "--meant-for-another-compiler")
    monkeypatch.delenv("CMDSTAN", raising=False)
    # Only the few shell tools that CmdStan's makefiles call: no system compiler or make.
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("uname", "cut", "grep", "expr", "rm", "echo", "mkdir"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", os.fspath(tools))
    source = "parameters { real x; } model { x ~ normal(3, 1); }"
    try:
        assert subprocess.run([compiled(source), "info"], capture_output=True).returncode == 0
        assert load_model(source).optimize(seed=1).x == pytest.approx(3, abs=1e-4)
    finally:
        clear_cache(toolchain=True)


@pytest.mark.long
def test_every_distribution_in_use_compiles_from_its_own_headers():
    source = """
    parameters { vector<lower=0, upper=1>[2] x; }
    model {
      x ~ beta(2, 3); x ~ cauchy(0, x[1]); x ~ exponential(x[2]); x ~ gamma(x[1], 2); x ~ std_normal();
      x[1] ~ normal(x[2], 2) T[0, ]; x ~ student_t(3, 0, x[1]); {1, 2} ~ poisson_log(x);
      target += std_normal_lcdf(x[1]) + std_normal_lccdf(x[2]) + gamma_lcdf(x[1] | 2, x[2]);
    }
    """
    assert load_model(source).diagnose(inits={"x": [0.3, 0.6]})["error"].abs().max() < 1e-5
