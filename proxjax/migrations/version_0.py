"""Conversion of an object's attributes from format version 0 to version 1.

A state without a version counts as version 0. A subclass that overrides `__getstate__` writes current attributes
without a version, so each conversion leaves a current state unchanged.
"""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from proxjax.migrations import get_object, restore_value

type State = dict[str, Any]


class UnparsedRecord:
    """The attributes of an instance whose class was removed. The conversion of its owner reads them."""


def _rename_fields(state: State, **new_names: str) -> State:
    return {new_names.get(name, name): value for name, value in state.items()}


def _add_defaults(state: State, **defaults: object) -> State:
    return defaults | state


def _upgrade_sparse_design(state: State) -> State:
    state = _rename_fields(
        state,
        rows="row_indices",
        cols="column_indices",
        starts="column_offsets",
        n="row_count",
        room="segment_count_bounds",
    )
    return _add_defaults(state, has_dense_columns=True)  # False would only skip work.


def _upgrade_network_data(groups: Any) -> Any:
    option_names = {field.name for field in dataclasses.fields(get_object("network_options", 1))}
    options = {name: value for name, value in vars(groups.options).items() if name in option_names}
    fields = {
        "options": get_object("network_options", 1)(selection="cv", **options),
        "names": groups.names,
        "variances": groups.variances,
        "degrees_of_freedom": groups.freedom,
    }
    if hasattr(groups, "matrices"):
        return restore_value("covariance_data", 1, fields | {"matrices": groups.matrices})
    # Version 0 stored the rows with their covariates regressed out, so no basis remains to be applied.
    empty_bases = tuple(np.empty((len(rows), 0)) for rows in groups.rows)
    return restore_value("sample_data", 1, fields | {"tables": groups.rows, "bases": empty_bases})


def _upgrade_network(state: State) -> State:
    if "_groups" not in state:
        return state
    state = dict(state)
    data = _upgrade_network_data(state.pop("_groups"))
    penalty, _ = state.pop("_penalty")
    selection_class = pkgutil.resolve_name("proxjax.networks.selection:Selection")
    describe_selection = pkgutil.resolve_name("proxjax.networks.summary:describe_selection")
    selection = selection_class(data=data, weights=penalty.weights, fit=state["_fit"], description=state.pop("_how"))
    # Version 0 did not test the edges.
    missing_columns = dict.fromkeys(["partial_correlation_x", "partial_correlation_y", "qvalue", "change"], np.nan)
    return state | {
        "_data": data,
        "_weights": penalty.weights,
        "_summary_lines": describe_selection(selection, state["group_names"]),
        "detectable_change": None,
        "edges": state["edges"].assign(**missing_columns).astype({"change": "str"}),
    }


def _upgrade_cross_validated(state: State) -> State:
    # `verbose=False` was the default, which is now None.
    state = _add_defaults(state, relax=False) | {"verbose": state["verbose"] or None}
    # Version 0 did not store the column scales, so `plot_path` stays in the units of X.
    return _add_defaults(state, _active_scales=None, gamma_=1.0, gammas_=np.ones(1)) if "_path" in state else state


def _upgrade_elastic_net(state: State) -> State:
    # The penalty has the same class name as the estimator, but no `alpha`.
    return _add_defaults(state, bounds=None) if "alpha" in state else state


_UPGRADES: dict[str, Callable[[State], State]] = {
    "Solution": functools.partial(_rename_fields, point="_iterate"),
    "SparseIterate": functools.partial(_rename_fields, index="indices", space="spec"),
    "DenseIterate": functools.partial(_rename_fields, x="values", symmetric="is_symmetric"),
    "SparseDesign": _upgrade_sparse_design,
    "Family": lambda state: _add_defaults(_rename_fields(state, escape="get_degenerate_intercept"), ties=None),
    "BaseLinearModelCV": _upgrade_cross_validated,
    "ElasticNet": _upgrade_elastic_net,
    "ElasticNetCV": functools.partial(_add_defaults, bounds=None),
    "LassoCV": functools.partial(_add_defaults, bounds=None),
    "SparseLogisticRegression": functools.partial(_add_defaults, random_state=None, verbose=False, bounds=None),
    "SparseLogisticRegressionCV": functools.partial(_add_defaults, random_state=None, bounds=None),
    "SparsePoissonRegression": functools.partial(_add_defaults, verbose=False, bounds=None),
    "DifferentialNetwork": _upgrade_network,
}
"""The conversion for each class, by its current name. It applies to the subclasses too."""


def upgrade_state(instance_class: type, state: State) -> State:
    """Return the version 1 attributes for the version 0 `state` of an `instance_class`."""
    for base in instance_class.__mro__:
        if base.__module__.startswith("proxjax.") and base.__name__ in _UPGRADES:
            state = _UPGRADES[base.__name__](state)
    return state
