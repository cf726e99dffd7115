"""The docstrings from which `help` and the API reference are generated."""

import inspect
import re

import pytest

from proxjax import estimators as pe


def get_section_names(docstring, heading):
    """Return the names that a section of a Google-style docstring documents."""
    section = docstring.partition(f"\n{heading}:\n")[2].split("\n\n")[0]
    return set(re.findall(r"^    \**(\w+)(?: \(.*?\))?:", section, re.MULTILINE))


@pytest.mark.parametrize("name", pe.__all__)
def test_docstring_documents_every_parameter(name):
    """A parameter is documented in place, or by a class that the summary names."""
    docstring = inspect.getdoc(getattr(pe, name))
    parameter_names = inspect.signature(getattr(pe, name)).parameters.keys()
    documented_names = get_section_names(docstring, "Args")
    assert documented_names <= parameter_names
    summary = re.split(r"\n\w+:\n", docstring)[0]
    for other_name in set(re.findall(r"`(\w+)`", summary)).intersection(pe.__all__):
        documented_names |= get_section_names(inspect.getdoc(getattr(pe, other_name)), "Args")
    assert parameter_names <= documented_names


@pytest.mark.parametrize("name", pe.__all__)
def test_public_methods_have_inspectable_signatures(name):
    methods = inspect.getmembers(getattr(pe, name), inspect.isfunction)
    assert all(inspect.signature(method).parameters for key, method in methods if not key.startswith("_"))


@pytest.mark.parametrize("cls", [pe.Lasso, pe.LassoCV, pe.MCPRegression, pe.SparsePoissonRegression])
def test_regressor_class_has_no_classifier_methods(cls):
    assert not {"predict_proba", "predict_log_proba", "decision_function"} & set(dir(cls))
