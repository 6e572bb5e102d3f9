"""`--fix`, with programs that stand in for micromamba and for spaCy's download."""

import sys
import sysconfig

import pytest

from tests.cli.test_demo import replies

MICROMAMBA = f"""#!{sys.executable}
import pathlib, sys
for package in sys.argv[-2:]:
    name = package.removeprefix("spacy-model-").partition("=")[0]
    below = "site-packages" if name == "absent_zh" else "."
    folder = pathlib.Path(sys.argv[sys.argv.index("-p") + 1], below, name)
    folder.mkdir(parents=True)
    (folder / "__init__.py").touch()
"""


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    """A folder that is the PATH and site-packages, on which spaCy's download fails."""
    folder = tmp_path_factory.mktemp("machine")
    (folder / "spacy.py").write_text("raise SystemExit('No network.')")
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(folder))
    return folder


def is_installed(out):
    return "ok  absent_en" in out and "ok  absent_zh" in out and "spaCy's absent" not in out


def test_it_installs_from_conda_forge(snowland, server, machine):
    (machine / "micromamba").write_text(MICROMAMBA)
    (machine / "micromamba").chmod(0o755)
    assert not is_installed(snowland("doctor").out)
    assert is_installed(snowland("doctor", "--fix").out)
    assert "Installing" not in snowland("doctor", "--fix").out


def test_without_micromamba_it_uses_spacys_download(snowland, server, machine):
    download = "import pathlib, sys; pathlib.Path(__file__).with_stem(sys.argv[-1]).touch()"
    (machine / "spacy.py").write_text(download)
    assert is_installed(snowland("doctor", "--fix").out)


@pytest.mark.parametrize("command", ["doctor", "demo"])
def test_if_it_cannot_it_goes_on_with_one_line(snowland, server, machine, command):
    server.script(*replies())
    code, out, _ = snowland(command, "--fix")
    [trying, failure] = [line for line in out.splitlines() if "absent_" in line]
    assert code == 0 and "Installing" in trying and "could not be installed" in failure
