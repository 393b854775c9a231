"""Noise figures of any model, from its answers to draws.

Every noise is a function v(z) of standard normals z. A *ray* is the half line x + a v(z) of one draw, and it
*flips* at the scale a from which the model fails on it. The radius is a quantile of those scales.

    sampled.py      one row's radius or probability, and how its queries are shared out
    search.py       stages of rays, in a window of scales that closes in on the radius
    rays.py         one stage: draw rays, and bisect those that flip
    curve.py        the flip probability at each scale, pooled over the stages, and its interval
    proposal.py     adaptive importance sampling, which shifts z towards the flips
    directions.py   the directions of those shifts, from gradients or from answers alone
    returns.py      the check that a ray which has flipped stays flipped
    margin_fit.py   the fast method for wide rows
    oracle.py       the model as a function of z and a
    normals.py      fast draws of z
"""
