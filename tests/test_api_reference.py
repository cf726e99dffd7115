"""The pages of the API reference list each public name by hand."""

import importlib
import re
from pathlib import Path

import pytest

PAGES_DIRECTORY = Path(__file__).parents[1] / "docs" / "api"
MODULE_SUFFIXES = ["", ".estimators", ".migrations", ".networks", ".optax", ".testing"]


@pytest.mark.parametrize("module_name", [f"proxjax{suffix}" for suffix in MODULE_SUFFIXES])
def test_api_pages_list_each_export_once(module_name):
    text = "\n".join(path.read_text() for path in PAGES_DIRECTORY.glob("*.md"))
    documented_names = re.findall(rf"^::: {re.escape(module_name)}\.(\w+)$", text, re.MULTILINE)
    assert sorted(documented_names) == sorted(importlib.import_module(module_name).__all__)
