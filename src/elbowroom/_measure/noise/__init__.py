"""Robustness to random noise: the radius that each input survives, flip probabilities and accuracy."""

from elbowroom._measure.noise.accuracy import measure_noise_accuracy, noise_accuracy
from elbowroom._measure.noise.accuracy_result import NoiseAccuracyResult
from elbowroom._measure.noise.distributions import Ball, Distribution, Normal
from elbowroom._measure.noise.flip import flip_probability
from elbowroom._measure.noise.kinds import Gaussian, Noise, ShotNoise, SignalGaussian, UniformBall
from elbowroom._measure.noise.levels import Levels
from elbowroom._measure.noise.radius import RadiusOptions, measure_radius, noise_radius
from elbowroom._measure.noise.result import FlipResult, NoiseResult
from elbowroom._measure.noise.sensors import ChannelNoise, RecordedNoise
from elbowroom._measure.noise.smoothing import SmoothedResult, smoothed_radius
from elbowroom._measure.noise.spec import NoiseSpec, NoisyRow
