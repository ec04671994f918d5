"""Mixtures of Malik–Abraham logistic distributions, for tables of real numbers.

They follow Liu and Greindl (2018), with these corrections, which the tests check against finite
differences or direct maximisation:

- Eq. 5 updates locations and scales in closed form. The family is not exponential and has none; the
  printed updates turn scales negative, even from the maximum. `em` takes a Newton step instead.
- Eq. 15 and 17 sum the gradients over the coordinates, and disagree with finite differences. Here
  each coordinate has its entry, and one sign is reversed.
- Theorem 1 has a definite preconditioner for the weights and a negative one for locations. The
  weights' sum is fixed, so theirs is semidefinite. A component's is positive, or EM would descend.
- Example 2 leaves σ undefined. It is read as the scale, not the SD: the mathematics scores then
  have two modes, and otherwise four.
"""
