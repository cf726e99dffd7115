"""The second-order subproblem solver: proximal Newton steps, each solved exactly by a primal active-set method.

Its cost does not depend on the condition number. It applies to small problems with a piecewise quadratic penalty.
"""
