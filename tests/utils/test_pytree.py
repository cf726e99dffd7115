import dataclasses

import jax
import pytest

from proxjax.utils.pytree import Pytree, static


class Scaled(Pytree):
    factor: float
    power: int = static(default=1)

    def __post_init__(self):
        if self.factor < 0:
            raise ValueError("negative")


class Shifted(Scaled):
    shift: float = 0.0


def test_flatten_separates_static_fields_from_named_leaves():
    leaves, structure = jax.tree.flatten_with_path(Shifted(2.0, 3, 4.0))
    assert [(jax.tree_util.keystr(path), leaf) for path, leaf in leaves] == [(".factor", 2.0), (".shift", 4.0)]
    assert structure == jax.tree.structure(Shifted(5.0, 3, 6.0))
    assert structure != jax.tree.structure(Shifted(2.0, 2, 4.0))


def test_post_init_is_skipped_for_tracers_and_gradients():
    with pytest.raises(ValueError, match="negative"):
        Shifted(-1.0)
    grad = jax.jit(jax.grad(lambda node: -(node.factor**node.power)))(Scaled(2.0, 3))
    assert (type(grad), grad.factor, grad.power) == (Scaled, -12, 3)


def test_replace_copies_frozen_instance():
    node = Scaled(2.0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        node.factor = 3.0
    assert (node.replace(factor=3.0).factor, node.factor) == (3, 2)
    with pytest.raises(TypeError, match="no field 'fator'"):
        node.replace(fator=3.0)


def test_subclass_without_fields_inherits_custom_init():
    class Doubled(Pytree):
        value: int

        def __init__(self, half):
            self._set_fields(value=2 * half)

    class Child(Doubled):
        pass

    assert jax.tree.leaves(Child(half=4)) == [8]


def test_field_annotation_supports_forward_reference():
    class Chain(Pytree):
        value: float
        rest: Chain | None = None

    assert jax.tree.leaves(Chain(1.0, Chain(2.0))) == [1.0, 2.0]
