"""The tree is the design: these tests hold the code to docs/internals/architecture.md."""

import ast
import re
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter

import pytest

from swarm_bus.hosts import HOSTS
from swarm_bus.terminals import TERMINALS
from tests.support import ROOT

PACKAGE = ROOT / "swarm_bus"
LINES = [
    "__main__ cli mcp dashboard web hook",
    "bus",
    "runs teams supervisor launch worktrees install backup a2a cluster forge phone"
    " importers web_access",
    "mail delivery members work identity plugins",
    "store hosts terminals",
    "system util model operations errors",
]
DEPTH = {part: depth for depth, line in enumerate(LINES) for part in line.split()}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path != PACKAGE / "__init__.py"
}
SQL = re.compile(
    r"\b(SELECT|INSERT|UPDATE \w+ SET|DELETE FROM|PRAGMA|WHERE|IS (NOT )?NULL|ORDER BY)\b|\w = \?"
)
# These read the databases of other programs.
FOREIGN_SQL = {
    "importers.node_tool",
    "hosts.codex.server",
    "hosts.opencode.sessions",
    "hosts.copilot.sessions",
}


def part_of(module):
    return module.partition(".")[0]


@cache
def all_nodes(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text())))


def nodes(module, *kinds):
    return [node for node in all_nodes(module) if isinstance(node, kinds)]


def imports_of(module):
    """The package's modules that a module imports, inside functions too."""
    names = [alias.name for node in nodes(module, ast.Import) for alias in node.names]
    for node in nodes(module, ast.ImportFrom):
        assert not node.level, f"{module} has a relative import"
        names += [f"{node.module}.{alias.name}" for alias in node.names]
    assert "swarm_bus" not in names, f"{module} imports the whole package"
    own = [name.removeprefix("swarm_bus.") for name in names if name.startswith("swarm_bus.")]
    own = [name for name in own if name != "__version__"]
    return {name if name in MODULES else name.rpartition(".")[0] for name in own}


def strings(module):
    """The text in a module's code, without its docstrings."""
    prose = {(node.lineno, node.col_offset) for node in nodes(module, ast.Expr)}
    return [
        node.value
        for node in nodes(module, ast.Constant)
        if isinstance(node.value, str) and (node.lineno, node.col_offset) not in prose
    ]


def multiplies_by_a_truth(operation):
    def is_a_truth(node):
        return isinstance(node, ast.Compare) or ast.unparse(node).startswith(("bool(", "not "))

    operands = operation.left, operation.right
    return isinstance(operation.op, ast.Mult) and any(map(is_a_truth, operands))


def outside(part):
    return [module for module in MODULES if part_of(module) != part]


@cache
def parts_used():
    used = defaultdict(set)
    for module in MODULES:
        used[part_of(module)] |= {part_of(each) for each in imports_of(module)} - {part_of(module)}
    return dict(used)


def test_every_part_is_on_a_line():
    assert {part_of(module) for module in MODULES} == set(DEPTH)


def test_imports_never_go_up():
    pairs = [(part, used) for part in DEPTH for used in parts_used()[part]]
    assert [(part, used) for part, used in pairs if DEPTH[used] < DEPTH[part]] == []


def test_imports_never_go_in_a_circle():
    assert set(TopologicalSorter(parts_used()).static_order()) == set(DEPTH)


def test_no_modules_import_each_other():
    graph = {module: imports_of(module) - {module} for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_only_the_store_and_tables_have_sql():
    modules = {each for each in outside("store") if not each.endswith("_table")} - FOREIGN_SQL
    found = [(module, text) for module in modules for text in strings(module) if SQL.search(text)]
    calls = [
        (module, ast.unparse(node))
        for module in modules
        for node in nodes(module, ast.Attribute)
        if node.attr in ("rows", "row", "value", "run", "insert", "update")
        and ast.unparse(node.value).endswith(("db", "database"))
    ]
    assert found + calls == []


def test_each_table_is_written_by_one_module():
    writers = defaultdict(set)
    for module, path in MODULES.items():
        pattern = r'(?:INTO|UPDATE|DELETE FROM) ([a-z_]+)|db\.(?:insert|update)\(\s*"(\w+)"'
        for names in re.findall(pattern, path.read_text()):
            writers["".join(names)].add(module)
    del writers["sqlite_sequence"]  # SQLite's own, with a row for each of the others
    assert {table: owners for table, owners in writers.items() if len(owners) > 1} == {}


def test_names_change_hands_in_one_module():
    steps = re.compile(r"agent_table\.(enrol|retire)\(")
    assert [m for m, path in MODULES.items() if steps.search(path.read_text())] == ["members.life"]


def test_no_adapter_imports_another():
    adapters = [f"hosts.{name}" for name in HOSTS] + [f"terminals.{name}" for name in TERMINALS]

    def adapter_of(module):
        return next((each for each in adapters if f"{module}.".startswith(f"{each}.")), None)

    wrong = [
        (module, used)
        for module in MODULES
        for used in imports_of(module)
        if adapter_of(used) not in (None, adapter_of(module)) and adapter_of(module)
    ]
    assert wrong == []


@pytest.mark.parametrize("host", HOSTS)
def test_only_its_adapter_names_a_host(host):
    shared = [module for module in MODULES if module.startswith("hosts.base")]
    found = [
        (module, text)
        for module in outside("hosts") + shared
        for text in [*strings(module), *imports_of(module)]
        if host in text.lower()
    ]
    assert found == []
    assert host not in (ROOT / "hooks/hook.sh").read_text().lower()


@pytest.mark.parametrize("terminal", TERMINALS)
def test_only_its_package_imports_a_terminal(terminal):
    adapter = f"terminals.{terminal}"
    users = [m for m in outside("terminals") for used in imports_of(m) if used.startswith(adapter)]
    assert users == []


@pytest.mark.parametrize("tag", sorted({entry.tag for entry in TERMINALS.values()}))
def test_only_its_package_names_a_terminal(tag):
    # A host's adapter may have to know what a terminal does to that host, as Cmux wraps Codex.
    modules = [module for module in outside("terminals") if part_of(module) != "hosts"]
    found = [
        (module, text) for module in modules for text in strings(module) if tag in text.lower()
    ]
    assert found == []


def test_the_code_is_plain():
    """No `:=`, and nothing multiplied by a truth value in place of an `if`."""
    found = [
        (module, ast.unparse(node))
        for module in MODULES
        for node in nodes(module, ast.NamedExpr, ast.BinOp)
        if isinstance(node, ast.NamedExpr) or multiplies_by_a_truth(node)
    ]
    assert found == []


def test_the_tests_mirror_the_tree():
    folders = {path.parent.name for path in (ROOT / "tests").glob("*/test_*.py")}
    assert folders - {"stress"} <= set(DEPTH)
