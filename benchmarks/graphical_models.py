"""Seeded problems for the graphical lasso and the joint graphical lasso, and their duality gap in NumPy."""

import numpy as np

from benchmarks.problem import Array, Fit, GraphicalModel


def make_chain_samples(n: int, p: int, chain_count: int = 1, correlation: float = 0.6, seed: int = 0) -> Array:
    """Simulate `chain_count` independent chains of variables."""
    X = np.random.default_rng(seed).standard_normal((n, p))
    for column in range(p):
        if column % (p // chain_count):
            X[:, column] = correlation * X[:, column - 1] + np.sqrt(1 - correlation**2) * X[:, column]
    return X


def make_factor_samples(n: int, p: int, factor_count: int = 5) -> Array:
    """Simulate a chain with common factors, which give the few large eigenvalues of returns and expression data."""
    rng = np.random.default_rng(1)
    return make_chain_samples(n, p) + rng.standard_normal((n, factor_count)) @ rng.normal(0, 0.5, (factor_count, p))


def build_graphical_model(tables: list[Array], lam: float, **options: object) -> GraphicalModel:
    """Return the problem on the standardized columns of one table for each group."""
    return GraphicalModel(tuple((X - X.mean(axis=0)) / X.std(axis=0) for X in tables), lam, **options)


def _compute_penalty(problem: GraphicalModel, edges: Array) -> float:
    joint_terms = np.abs(edges[0] - edges[-1]) if problem.penalty == "fused" else np.linalg.norm(edges, axis=0)
    return problem.lam * np.abs(edges).sum() + problem.joint_lam * joint_terms.sum()


def _apply_prox(problem: GraphicalModel, v: Array) -> Array:
    if problem.penalty == "fused":
        v = v - np.clip((v - v[::-1]) / 2, -problem.joint_lam, problem.joint_lam)
    x = v - np.clip(v, -problem.lam, problem.lam)
    if problem.penalty == "fused":
        return x
    norms = np.linalg.norm(x, axis=0)
    return x * np.maximum(norms - problem.joint_lam, 0) / np.where(norms > 0, norms, 1)


def compute_graphical_gap(problem: GraphicalModel, fit: Fit) -> float:
    """Return the duality gap relative to the objective at the identity, with a dual point derived from Θ alone."""
    covariances = problem.compute_covariances()
    precisions = np.reshape(fit.coef, covariances.shape)
    precisions = (precisions + precisions.mT) / 2
    off_diagonal = 1 - np.eye(covariances.shape[-1])
    try:
        v = off_diagonal * (np.linalg.inv(precisions) - covariances + precisions)
        factors = np.linalg.cholesky([precisions, covariances + v - _apply_prox(problem, v)])
    except np.linalg.LinAlgError:
        return np.inf
    diagonal_count = covariances[..., 0].size
    linear_terms = np.sum(covariances * precisions) + _compute_penalty(problem, off_diagonal * precisions)
    return (linear_terms - 2 * np.log(np.linalg.diagonal(factors)).sum()) / diagonal_count - 1
