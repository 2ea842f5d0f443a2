"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

from itertools import islice
from math import isqrt

import numpy as np


def nbody(dt, softening, bodies):
    position = bodies["position"].astype(float)
    towards = position - position[:, None]
    strength = bodies["mass"] / ((towards**2).sum(axis=2) + float(softening) ** 2) ** 1.5
    velocity = bodies["velocity"] + dt * np.einsum("ij,ijk->ik", strength, towards)
    moved = bodies.copy()
    moved["position"], moved["velocity"] = position + dt * velocity, velocity
    return {"moved": moved}


def heat(rate, temperature):
    field = temperature.copy()
    for _ in range(2):
        laplacian = sum(np.roll(field, step, axis) - field for axis in range(3) for step in (-1, 1))
        field[1:-1, 1:-1, 1:-1] += rate * laplacian[1:-1, 1:-1, 1:-1]
    return {"temperature": field}


def _splitmix64(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def monte_carlo(samples, seed):
    radius = 2**26
    places = (bits % radius for bits in islice(_splitmix64(int(seed)), samples))
    return {"total_height": [sum(isqrt(radius**2 - x**2) for x in places)]}
