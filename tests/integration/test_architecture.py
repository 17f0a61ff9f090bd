"""The import graph of the package. `lint-imports` checks the layers; this checks for cycles within them too."""

import ast
import graphlib
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

# Each is a lazy import of the module that renders a result, for that result's `.report()`.
REPORT_IMPORTS = [
    ("driftline.evaluation.result", "driftline.report.run"),
    ("driftline.evaluation.comparison", "driftline.report.comparison"),
    ("driftline.profiling.result", "driftline.report.profile"),
]


def parse_imports(module_name):
    """Return the import statements of the module `module_name`, by line number."""
    tree = ast.parse(Path(find_spec(module_name).origin).read_text())
    return {node.lineno: node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("driftline", cache_dir=None)


def test_modules_have_no_import_cycle(graph):
    dependencies = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    for importer, imported in REPORT_IMPORTS:
        dependencies[importer].remove(imported)
    try:
        graphlib.TopologicalSorter(dependencies).prepare()
    except graphlib.CycleError as error:
        pytest.fail(f"Import cycle: {' -> '.join(reversed(error.args[1]))}")


@pytest.mark.parametrize(("importer", "imported"), REPORT_IMPORTS)
def test_report_import_is_in_the_graph_and_is_lazy(graph, importer, imported):
    (details,) = graph.get_import_details(importer=importer, imported=imported)
    assert parse_imports(importer)[details["line_number"]].is_lazy
