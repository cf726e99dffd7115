"""The working-set method.

An iteration restricts the problem to a few coordinates, solves that subproblem, and checks the optimality (KKT)
conditions on all coordinates. The worst violators replace the zeros of the working set. Compiled programs have static
shapes, so a working set has a fixed capacity, and the λ of one batch share it.

References:
    Johnson and Guestrin (2015). Blitz: a principled meta-algorithm for scaling sparse optimization. ICML.
"""
