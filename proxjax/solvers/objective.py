"""A loss and a penalty as the one argument of the solvers' compiled stages."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from proxjax.core.solver_loss import SolverLoss
from proxjax.core.solver_penalty import PenaltyAdapter, SolverPenalty, is_builtin
from proxjax.core.split_term import SplitTerm
from proxjax.linalg.linear_operator import LinearOperator
from proxjax.utils.pytree import Pytree, Tree, static
from proxjax.utils.tracing import is_traced


class CodeFingerprint(NamedTuple):
    """What users' code computes at this moment, with the globals and closures that it reads.

    `jit` caches by the identity of a function, so it misses a rebound global. A static fingerprint makes it retrace.

    Attributes:
        digest: Equal digests mean equal programs and equal constants.
        has_tracers: Whether the code closes over tracers.
        has_jax_arrays: Whether it closes over floating-point JAX arrays.
    """

    digest: object
    has_tracers: bool
    has_jax_arrays: bool


class Objective(Pytree):
    """The function f + g.

    Attributes:
        fingerprint: None unless `f` or `g` runs a user's code.
    """

    f: SolverLoss
    g: SolverPenalty
    fingerprint: CodeFingerprint | None = static()

    @property
    def display_name(self) -> str:
        """The names of the loss and the penalty, for error messages."""
        return f"{self.f.display_name} with {self.g.display_name}"

    def get_penalty(self, lam: Array | None) -> SolverPenalty:
        """Return the penalty at one λ of a path, or as it is if `lam` is None."""
        return self.g if lam is None else self.g.with_lam(lam)


def has_user_code(g: SolverPenalty) -> bool:
    """Return whether a penalty holds a user's class or function."""

    def is_user_node(node: object) -> bool:
        is_user_subclass = isinstance(node, SolverPenalty) and not is_builtin(node)
        return is_user_subclass or isinstance(node, PenaltyAdapter | LinearOperator)

    return any(map(is_user_node, jax.tree.leaves(g, is_leaf=is_user_node)))


def _iterate_constants(jaxpr: Any) -> Iterator[Any]:
    """Yield the constants of a jaxpr and of the jaxprs nested in it, which its text omits."""
    yield from jaxpr.consts
    for parameter in jax.tree.leaves([equation.params for equation in jaxpr.eqns]):
        if isinstance(parameter, type(jaxpr)):
            yield from _iterate_constants(parameter)


def _compute_digest(jaxpr: Any, constants: list[Any]) -> bytes:
    digest = hashlib.sha256(str(jaxpr).encode())
    for constant in constants:
        is_key = jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.digest()


@jax.custom_jvp
def _reject_closure_tangents(constants: list[Array]) -> list[Array]:
    """Raise if `constants` have tangents, which the implicit derivative would silently omit."""
    return constants


@_reject_closure_tangents.defjvp
def _raise_for_closure_tangents(primals: object, tangents: object) -> NoReturn:
    raise TypeError(
        "A solve has no derivative in a value that the class of its loss or penalty closes over. Make it a field."
    )


def _evaluate_term(term: SplitTerm, x: Tree) -> Tree:
    u = x if term.operator is None else term.operator.apply(x)
    return term.penalty.value(u), term.penalty.prox(u, term.penalty.pool(u))


def _evaluate_loss(f: SolverLoss, x: Tree) -> Tree:
    smooth_part, terms = f.split()
    return None if smooth_part is None else smooth_part.value_and_grad(x), [_evaluate_term(term, x) for term in terms]


def compute_fingerprint(f: SolverLoss, g: SolverPenalty, x: Tree) -> CodeFingerprint | None:
    """Trace the users' code in `f` and `g` at a variable with the shapes of `x`. Return None if there is none."""
    functions: list[Callable[[SolverLoss, SolverPenalty, Tree], Tree]] = []
    if f.has_user_code:
        functions.append(lambda f, g, x: _evaluate_loss(f, x))
    if has_user_code(g):
        functions.append(lambda f, g, x: [_evaluate_term(term, x) for term in g.split(x)])
    if not functions:
        return None
    jaxpr = jax.make_jaxpr(lambda *arguments: [function(*arguments) for function in functions])(f, g, x)
    constants = list(_iterate_constants(jaxpr))
    has_tracers = is_traced(constants)
    if has_tracers:
        _reject_closure_tangents(constants)
    with jax.core.eval_context():
        digest = object() if has_tracers else _compute_digest(jaxpr, constants)
    has_jax_arrays = any(isinstance(c, jax.Array) and jnp.issubdtype(c.dtype, jnp.floating) for c in constants)
    return CodeFingerprint(digest, has_tracers, has_jax_arrays)
