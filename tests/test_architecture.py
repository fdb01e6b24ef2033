"""The import rules of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

from speckdet.config.packaged import detector_packages

PROJECTS = Path(__file__).parents[1] / "projects"
#: Each package of `speckdet` may import those before it.
ORDER = [
    *["structures", "modeling", "imagery", "config", "data", "loading", "model_files", "fitting"],
    *["inference", "export", "evaluation", "visualization", "prediction", "training"],
    *["configs", "api", "counting", "review", "cli"],
]
#: The manual shows this path, so it stays, though it loads and fits.
MAPPER = PROJECTS / "speckdet/data/loading/mapper.py"


def sources(package):
    return {path: ast.parse(path.read_text()) for path in (PROJECTS / package).rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def calls(tree):
    return {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}


@pytest.mark.parametrize("package", ["speckdet", *detector_packages()])
def test_no_package_imports_another_detector(package):
    others = set(detector_packages()) - {package}
    for path, tree in sources(package).items():
        assert not others & {name[0] for name in imports(tree)}, path


@pytest.mark.parametrize("package", detector_packages())
def test_a_detectors_code_imports_only_modeling_and_structures(package):
    for path, tree in sources(package).items():
        used = {".".join(name[1:2]) for name in imports(tree) if name[0] == "speckdet"}
        assert "configs" in path.relative_to(PROJECTS).parts or used <= {
            "modeling",
            "structures",
        }, path


@pytest.mark.parametrize("layer", ORDER)
def test_imports_go_one_way(layer):
    for path, tree in sources(f"speckdet/{layer}").items():
        used = {name[1] for name in imports(tree) if name[0] == "speckdet"}
        place = ORDER.index("fitting" if path == MAPPER else layer)
        assert not used & set(ORDER[place + 1 :]), path


def test_every_package_has_its_place_in_the_order():
    assert {path.parent.name for path in PROJECTS.glob("speckdet/*/*.py")} == set(ORDER)


def test_scenes_are_opened_in_one_place_and_only_commands_print_and_exit():
    for path, tree in sources("").items():
        called, place = calls(tree), path.relative_to(PROJECTS).parts[1]
        assert place == "imagery" or not called & {"rasterio.open", "RasterScene"}, path
        assert place in ("cli", "__main__.py") or not called & {
            "print",
            "sys.exit",
            "SystemExit",
        }, path
        assert not any(name.startswith("sys.path.") for name in called), path
