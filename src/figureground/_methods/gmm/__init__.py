"""The Gaussian mixture methods.

`mixture` has the per-pixel operations that all of them share, and `mixture_method` the shared
frame-level code. Each paper's equations are short functions beside its method:

=====================================  =======================================
Harville et al., equations 2, 4        `harville.equations`
Equation 3 of both papers              `mixture.update_weight`
Bouttefroy et al., equations 1, 2      `isotropic`
Equations 4, 5                         `isotropic`
Equation 6                             `stauffer_grimson`
Equation 7                             `mixture.select_by_cumulative_weight`
Equations 9 to 11                      `bouttefroy`
Lee's learning rate                    `lee`
=====================================  =======================================
"""
