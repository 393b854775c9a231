"""Robustness to random noise: the radius that each input survives, flip probabilities and accuracy."""

from elbowroom._noise.accuracy import measure_noise_accuracy, noise_accuracy
from elbowroom._noise.accuracy_result import NoiseAccuracyResult
from elbowroom._noise.distributions import Ball, Distribution, Normal
from elbowroom._noise.flip import flip_probability
from elbowroom._noise.kinds import Gaussian, Noise, ShotNoise, SignalGaussian, UniformBall
from elbowroom._noise.levels import Levels
from elbowroom._noise.radius import measure_radius, noise_radius
from elbowroom._noise.result import FlipResult, NoiseResult
from elbowroom._noise.sensors import ChannelNoise, RecordedNoise
from elbowroom._noise.settings import Settings
from elbowroom._noise.smoothing import SmoothedResult, smoothed_radius
