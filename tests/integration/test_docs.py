"""The documentation's examples run, its links resolve, and its reference is complete.

Blocks fenced as `python` or `sh` run, in order, in an empty directory for each page. A block that installs, calls make,
does not terminate or needs external data is fenced as `py` or `bash`, and is not run.
"""

import contextlib
import itertools
import os
import re
import signal
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest
import typer.main

import driftline as dl
from driftline.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_REQUIRING_COMPONENTS = ("kafka.md", "spark.md")  # every example there needs a broker or Spark
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SERVICE_PORT = "8765"
COMMANDS = typer.main.get_command(app).commands
REFERENCE = (ROOT / "docs/reference.md").read_text()


def extract_examples(page):
    """Return the language and code of each script in `page`. Consecutive blocks of one language form one script."""
    blocks = [block for block in FENCE.findall(page.read_text()) if block[0] in ("python", "sh")]
    groups = itertools.groupby(blocks, key=lambda block: block[0])
    return [(language, "".join(code for _, code in group)) for language, group in groups]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def run_shell(script):
    script = script.replace(SERVICE_PORT, find_free_port()) + "wait\n"
    with subprocess.Popen(["bash", "-exo", "pipefail", "-c", script], start_new_session=True) as shell:
        try:
            assert shell.wait(timeout=600) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):  # a failed script leaves its server running
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_examples(page) and page.name not in PAGES_REQUIRING_COMPONENTS],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, code in extract_examples(page):
        if language == "sh":
            run_shell(code)
        else:
            exec(compile(code, f"<{page.name}>", "exec"), namespace)


def read_prose(page):
    return FENCE.sub("", page.read_text())


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert not broken_links


def test_readme_links_to_every_page():
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()]


def get_reference_section(heading):
    return re.search(rf"^### {heading}\n(.*?)(?=^#)", REFERENCE, re.MULTILINE | re.DOTALL)[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_reference_lists_exactly_the_options_of_each_command(command):
    command_section = get_reference_section(f"`driftline {command}`")
    shared_sections = [
        get_reference_section(f"{group.title()} options")
        for group in re.findall(r"\(#(\w+)-options\)", command_section)
    ]
    documented_options = set(re.findall(r"`(--[a-z-]+)", command_section + "".join(shared_sections)))
    names = {name for option in COMMANDS[command].params for name in option.opts + option.secondary_opts}
    assert documented_options == {name for name in names if name.startswith("--")}


def test_reference_lists_every_public_name():
    summaries = [name for name, value in vars(dl.summaries).items() if callable(value) and name[0] != "_"]
    names = [f"dl.{name}" for name in dl.__all__] + dl.generators.__all__ + summaries
    assert not [name for name in names if not re.search(rf"`{re.escape(name)}\b", REFERENCE)]
