"""The negative log partial likelihood of Cox's proportional hazards model."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from proxjax.core.capabilities import RecessionDirection
from proxjax.core.solver_loss import SolverLoss
from proxjax.linalg.design import Design, center
from proxjax.linalg.psd import ZERO_CURVATURE_EPS
from proxjax.linalg.storage import MatrixLike
from proxjax.losses.glm.base import RegressionLoss
from proxjax.losses.glm.hessian import SampleHessian
from proxjax.losses.glm.risk_sets import EventTerms, RiskDistributions, RiskSets, TieMethod, validate_tie_method
from proxjax.losses.glm.survival_response import validate_survival_response
from proxjax.utils.precision import construct_in_float64
from proxjax.utils.pytree import static
from proxjax.utils.tracing import get_array_namespace, is_traced, to_host
from proxjax.utils.tree_math import matmul

# The gradient vanishes quickly along a direction that orders the events, so the check must be frequent.
_UNBOUNDEDNESS_CHECK_INTERVAL = 8


class CoxLoss(RegressionLoss):
    """Compute the negative log partial likelihood Σᵢ wᵢδᵢ(log Σⱼ wⱼ exp ηⱼ − ηᵢ), where η = Xβ + offset.

    δᵢ is 1 for an event and 0 for a censored sample. The inner sum is over the risk set of sample i: the samples of its
    stratum with startⱼ < timeᵢ ≤ timeⱼ. That formula is Breslow's method. For d tied events, Efron's method removes the
    fractions 0, 1/d, …, (d − 1)/d of their terms from the inner sum, and weights each logarithm by their mean weight.
    The constructor sorts the times once, and a gradient then takes O(n) beside the products with X.

    Args:
        y: The columns (time, event) or (start, stop, event), as an array of shape (n, 2) or (n, 3), a DataFrame or a
            structured array such as scikit-survival's. Times are non-negative. Named columns may be in another order:
            the event is the one named "event" or "status", or else the Boolean one, and the start is named "start".
        X: The design matrix, of shape (n, p): an array, a DataFrame or a SciPy sparse matrix. It sets the precision.
        ties: "efron" or "breslow".
        strata: A label for each sample, of shape (n,). Each stratum has its own baseline hazard. By default, the
            column "strata" of `y` if it has one, and otherwise one stratum.
        weights: Non-negative sample weights wᵢ, of shape (n,). A weight of 0 drops the sample. With Breslow's method, a
            weight of 2 counts it twice.
        offset: A known term of η, of shape (n,).
        fit_intercept: Accepted as by the other regression losses, and ignored. A constant in η cancels.
        copy: Whether to copy X. If false, X is read in place and must not change while the loss is in use.

    Examples:
        >>> f = CoxLoss([[2.0, 1], [5.0, 0]], [[1.0], [0.0]])
        >>> f.grad([0.0]).tolist()
        [-0.5]

    References:
        Cox (1972). Regression models and life-tables. Journal of the Royal Statistical Society B 34(2).

        Efron (1977). The efficiency of Cox's likelihood function for censored data. Journal of the American
        Statistical Association 72(359).
    """

    risk_sets: RiskSets
    event_terms: EventTerms
    ties: TieMethod = static()

    @construct_in_float64
    def __init__(
        self,
        y: ArrayLike,
        X: MatrixLike,
        *,
        ties: TieMethod = "efron",
        strata: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        fit_intercept: bool = False,
        copy: bool = True,
    ) -> None:
        response = validate_survival_response(y, strata)
        # The loss is invariant to a shift of η, as one with an intercept is, so the solvers may center the columns.
        super().__init__(response.event, X, weights=weights, offset=offset, fit_intercept=True, copy=copy)
        self._set_fields(ties=validate_tie_method(ties), risk_sets=RiskSets.from_response(response))
        self._set_fields(event_terms=self._build_event_terms())
        if not is_traced(self.event_terms) and not self.event_terms.weights.any():
            raise ValueError(
                "y has no event with positive weight, so the partial likelihood is constant. "
                "Check that 1 marks an event and 0 a censored sample."
            )

    def _build_event_terms(self) -> EventTerms:
        events, weights = to_host((self.y, self.weights))
        event_weights = events if weights is None else events * weights
        return EventTerms.from_weights(self.risk_sets, event_weights, self.ties, self.y.dtype)

    def replace(self, **changes: Any) -> Self:
        loss = super().replace(**changes)
        if "weights" in changes and len(loss.y) == len(loss.risk_sets.entry_indices):
            loss._set_fields(event_terms=loss._build_event_terms())
        return loss

    def pad_samples(self, row_count: int) -> Self:
        loss = super().pad_samples(row_count)
        return loss.replace(risk_sets=self.risk_sets.pad_samples(row_count), weights=loss.weights)

    def _get_weights(self) -> Array:
        return get_array_namespace(self.y).ones(len(self.y), self.y.dtype) if self.weights is None else self.weights

    def _compute_distributions(self, eta: Array) -> RiskDistributions:
        return RiskDistributions.from_predictor(self.risk_sets, self.event_terms, self._get_weights(), jnp.asarray(eta))

    def _solve_intercept(self, eta: Array) -> Array:
        return jnp.zeros((), eta.dtype)

    def _sum_sample_losses(self, eta: Array) -> Array:
        log_normalizers = self._compute_distributions(eta).log_normalizers
        return jnp.sum(self.event_terms.weights * log_normalizers - self._apply_weights(self.y * eta))

    def _compute_expected_events(self, eta: Array) -> Array:
        """Return the weighted number of events that the model expects of each sample."""
        return self._compute_distributions(eta).distribute(self.event_terms.weights)

    def _compute_predictor_gradient(self, eta: Array) -> Array:
        weights = self._get_weights()
        gradient = self._compute_expected_events(eta) - weights * self.y
        return gradient - weights * (jnp.sum(gradient) / jnp.sum(weights))  # The sum is only rounding error.

    def _compute_hessian(self, eta: Array) -> SampleHessian:
        """Return a diagonal upper bound on the Hessian in η."""
        return SampleHessian(self._compute_expected_events(eta))

    def build_quadratic_model(self, x: Array, damping: Array) -> SolverLoss:  # type: ignore[override]
        eta = self._predict(x)
        total_damping = damping + ZERO_CURVATURE_EPS * jnp.finfo(x.dtype).eps
        return CoxQuadraticModel(
            design=self.design,
            origin=x,
            origin_value=self._sum_sample_losses(eta),
            derivatives=self._compute_predictor_gradient(eta),
            diagonal=self._compute_hessian(eta).add_damping(total_damping, self.weights).diagonal,
            distributions=self._compute_distributions(eta),
            event_weights=self.event_terms.weights,
        )

    @property
    def has_vanishing_gradient(self) -> bool:
        return True

    @property
    def unboundedness_check_interval(self) -> int:
        return _UNBOUNDEDNESS_CHECK_INTERVAL

    def find_recession_directions(self, x: Array, displacement: Array) -> list[RecessionDirection]:
        """Propose x if each event has the largest Xx of its risk set, and some risk set has a smaller value."""
        scores = self.design.matvec(x)
        signed_scores = jnp.where(self._get_weights()[:, None] > 0, jnp.stack([scores, -scores], axis=1), -jnp.inf)
        maxima = self.risk_sets.accumulate_max(signed_scores)[self.risk_sets.last_indices]
        is_event = self.event_terms.weights > 0
        has_larger_score, has_smaller_score = jnp.any(is_event[:, None] & ~(signed_scores >= maxima), axis=0)
        is_monotone = has_smaller_score & ~has_larger_score
        return [RecessionDirection(x, slope=jnp.where(is_monotone, -jnp.finfo(x.dtype).tiny, jnp.inf))]


class CoxQuadraticModel(SolverLoss):
    """The second-order Taylor expansion of `CoxLoss`.

    Its Hessian in η is diag(μ) − PᵀEP. Row i of P is the distribution over the risk set of event i, E is the diagonal
    matrix of `event_weights`, and μ holds the expected events. A product with P or Pᵀ takes O(n).

    Attributes:
        origin: The point of expansion.
        origin_value: The loss there.
        derivatives: Its gradient in η.
        diagonal: μ, with damping.
        distributions: P.
    """

    design: Design
    origin: Array
    origin_value: Array
    derivatives: Array
    diagonal: Array
    distributions: RiskDistributions
    event_weights: Array

    @property
    def has_constant_curvature(self) -> bool:
        return True

    def value(self, x: Array) -> Array:
        return self.value_and_grad(x)[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        predictor_change = self.design.matvec(x - self.origin)
        weighted_means = self.event_weights * self.distributions.compute_means(predictor_change)
        derivative_change = self.diagonal * predictor_change - self.distributions.distribute(weighted_means)
        value = self.origin_value + jnp.sum(predictor_change * (self.derivatives + derivative_change / 2))
        return value, self.design.rmatvec(self.derivatives + derivative_change)

    def compute_hessian(self, x: Array) -> Array:
        columns = center(self.design.to_array(), self.diagonal)
        means = self.distributions.compute_means(columns)
        second_moments = matmul(columns.T, self.diagonal[:, None] * columns)
        return second_moments - matmul(means.T, self.event_weights[:, None] * means)

    def curvature(self, x: Array) -> Array:
        return SampleHessian(self.diagonal).compute_column_curvature(self.design, centered=True, shape=x.shape)
