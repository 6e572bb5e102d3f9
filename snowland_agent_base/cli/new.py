"""`snowland new`: a small project that runs at once, copied from the folder `new-project`."""

import json
import re
import shlex
import shutil
import tomllib
from importlib import metadata
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit
from urllib.request import url2pathname

import typer

from ..core.errors import InputError
from .support import DISTRIBUTION, console, required_distributions, shown

_TEMPLATE = Path(__file__).with_name("new-project")
_TEMPLATE_NAME = "my-shop"
_TEMPLATE_DEPENDENCY = f'# "{DISTRIBUTION}[server] @ git+https://HOST/PATH.git"'
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?")
_NEXT_STEPS = """
    cd {folder}
    pip install -e ".[test]"
    pytest
    snowland chat --user ann
    snowland serve

Its README.md says what each file is for."""


def command(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, which also names the project.")],
    source: Annotated[
        str | None,
        typer.Option(
            help="Where the project gets this package: a checkout, a wheel or a git URL.",
            show_default="where this copy came from",
        ),
    ] = None,
) -> None:
    """Start a project: an agent with tools, a skill, an FAQ, tests and a service."""
    name = _checked_name(folder.resolve().name)
    if folder.exists() and (not folder.is_dir() or any(each.name != ".git" for each in folder.iterdir())):
        raise InputError(
            f"{folder} is already there, and nothing is overwritten. Name a new or empty folder."
        )
    url = _own_url() if source is None else _given_url(source)

    _copy_template(folder)
    _replace(folder / "README.md", _TEMPLATE_NAME, name)
    _replace(folder / "pyproject.toml", _TEMPLATE_NAME, name)
    if url:
        requirement = json.dumps(f"{DISTRIBUTION}[server] @ {url}", ensure_ascii=False)
        _replace(folder / "pyproject.toml", _TEMPLATE_DEPENDENCY, requirement)
        origin = f"It gets {DISTRIBUTION} from {url}."
    else:
        origin = f"This copy of {DISTRIBUTION} has no known source, so put its git URL in pyproject.toml."
    steps = _NEXT_STEPS.format(folder=shlex.quote(str(folder)))
    console.print(shown(f"Created {name}. {origin}\n{steps}"), soft_wrap=True)


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.120} cannot name a Python project. Use up to 100 ASCII letters and digits, "
            "with hyphens, dots or underscores between them, such as my-shop."
        )
    if _canonical(name) in map(_canonical, [DISTRIBUTION, "pytest", *required_distributions(extras=True)]):
        raise InputError(f"{name!r} is the name of a package that the project needs. Choose another.")
    return name


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _copy_template(folder: Path) -> None:
    """Only contents are copied, since an installed copy may be read-only and holds compiled files."""
    for file in _TEMPLATE.rglob("*"):
        relative = file.relative_to(_TEMPLATE)
        if file.is_file() and not any("cache" in part for part in relative.parent.parts):
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / relative)


def _replace(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def _given_url(source: str) -> str:
    if re.fullmatch(r"(git\+)?(https?|ssh|file)://\S+", source):
        if re.match(r"[^/]+//[^/@]*:[^/]*@", source):
            raise InputError("--source holds a password, which would be written into pyproject.toml.")
        is_ready = source.startswith(("git+", "file:")) or source.endswith((".whl", ".tar.gz", ".zip"))
        return source if is_ready else f"git+{source}"
    if over_ssh := re.fullmatch(r"(\w+@[\w.-]+):(\S+)", source):
        return f"git+ssh://{over_ssh[1]}/{over_ssh[2].lstrip('/')}"
    path = Path(source).resolve()
    if _is_checkout(path) or (path.is_file() and path.name.endswith((".whl", ".tar.gz"))):
        return path.as_uri()
    raise InputError(f"--source must be a checkout of {DISTRIBUTION}, a wheel or a git URL; got {source!r}.")


def _own_url() -> str | None:
    """The checkout that this code runs from, or else what the installer recorded (PEP 610)."""
    root = Path(__file__).resolve().parents[2]
    if _is_checkout(root):
        return root.as_uri()
    installed = next(iter(metadata.distributions(name=DISTRIBUTION)), None)
    if installed is None or not (text := installed.read_text("direct_url.json")):
        return None
    record = json.loads(text)
    url: str = record["url"]
    if url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists():
        return None
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if "subdirectory" in record:
        url += f"#subdirectory={record['subdirectory']}"
    return url


def _is_checkout(folder: Path) -> bool:
    try:
        settings = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return False
    return bool(settings.get("project", {}).get("name") == DISTRIBUTION)
