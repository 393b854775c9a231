"""Robustness to random noise: the radius that each input survives, and the flip probability at a radius."""

from elbowroom._noise.distributions import Ball, Distribution, Normal
from elbowroom._noise.flip import flip_probability
from elbowroom._noise.kinds import Gaussian, Noise, ShotNoise, SignalGaussian, UniformBall
from elbowroom._noise.radius import METHODS, noise_radius
from elbowroom._noise.result import FlipResult, NoiseResult
from elbowroom._noise.status import NoiseStatus

__all__ = [
    "METHODS",
    "Ball",
    "Distribution",
    "FlipResult",
    "Gaussian",
    "Noise",
    "NoiseResult",
    "NoiseStatus",
    "Normal",
    "ShotNoise",
    "SignalGaussian",
    "UniformBall",
    "flip_probability",
    "noise_radius",
]
