"""Standard normal draws in float32, made where the model runs."""

import math
from functools import lru_cache

import numpy as np

from elbowroom._arrays import Array, Device

_CHUNK = 2**16  # values transformed at once, so that they stay in the processor's cache
_BLOCK_VALUES = 2**19
_LEAST_BLOCK = 16  # rows, so that a network's batch is not tiny
_POOL_VALUES = 2**23
_POOLED_SIZES = range(256, 8192)  # smaller rows draw little, and larger ones soon use the pool up


def block_rows(size: int) -> int:
    """How many rows to draw at once, so that they stay in the cache between drawing and the model."""
    return max(_LEAST_BLOCK, _BLOCK_VALUES // size)


class Normals:
    """A seeded stream of rows of `size`. Every device that shares the host's memory gets the same draws."""

    def __init__(self, rng: np.random.Generator, size: int, device: Device) -> None:
        self.rng = rng
        self.size = size
        self.device = device

    def draw(self, n: int) -> Array:
        if self.device.name in (None, "cpu"):
            return self.device.put(box_muller(self.rng, n * self.size).reshape(n, self.size))
        return torch_normals(self.rng, n, self.size, self.device)


class PooledNormals(Normals):
    """Reads a pool that all rows share, which costs a tenth of fresh draws.

    A row reads no value twice, so its draws are exactly independent. It starts at a random place and gives
    each coordinate a random sign, so that in many dimensions the rows' errors are unrelated too.
    """

    def __init__(self, rng: np.random.Generator, size: int, device: Device, seed: int) -> None:
        super().__init__(rng, size, device)
        self._pool = _pool(seed)
        self._signs = rng.choice(np.array([-1, 1], np.float32), size)
        self._next = int(rng.integers(_POOL_VALUES // 8))

    def draw(self, n: int) -> Array:
        start = self._next
        self._next += n * self.size
        if self._next > _POOL_VALUES:
            return super().draw(n)
        return self.device.put(self._pool[start : self._next].reshape(n, self.size) * self._signs)


def row_normals(rng: np.random.Generator, size: int, device: Device, seed: int) -> Normals:
    if size in _POOLED_SIZES and device.name in (None, "cpu"):
        return PooledNormals(rng, size, device, seed)
    return Normals(rng, size, device)


@lru_cache(maxsize=1)
def _pool(seed: int) -> Array:
    return box_muller(np.random.Generator(np.random.SFC64(seed)), _POOL_VALUES)


def box_muller(rng: np.random.Generator, n: int) -> Array:
    """sqrt(-2 ln u) (cos 2 pi u', sin 2 pi u'), for uniform u and u' (Box and Muller 1958).

    It is four times as fast as `rng.standard_normal`, which costs as much as a small network's pass.
    """
    out = np.empty(n + n % 2, np.float32)
    for start in range(0, len(out), _CHUNK):
        pairs = out[start : start + _CHUNK].reshape(2, -1)
        pairs[:] = rng.bit_generator.random_raw(pairs.shape[1]).view(np.int32).reshape(2, -1)
        radius, angle = pairs
        np.abs(radius, out=radius)
        radius += 0.5
        radius *= 2.0**-31
        np.log(radius, out=radius)
        radius *= -2
        np.sqrt(radius, out=radius)
        angle *= math.pi * 2.0**-31
        sine = np.sin(angle)
        np.cos(angle, out=angle)
        angle *= radius
        radius *= sine
    return out[:n]


def torch_normals(rng: np.random.Generator, n: int, size: int, device: Device) -> Array:
    import torch

    generator = torch.Generator(device.name).manual_seed(int(rng.integers(2**63)))
    return torch.randn(n, size, generator=generator, dtype=torch.float32, device=device.name)
