"""What the kernels of the case files here should give."""

import numpy as np


def upscale(source):
    def doubled(image):
        edged = np.concatenate([image[:1], image, image[-1:]])
        pairs = [0.75 * image + 0.25 * edged[:-2], 0.75 * image + 0.25 * edged[2:]]
        return np.stack(pairs, axis=1).reshape(-1, *image.shape[1:])

    return {"target": doubled(doubled(source).swapaxes(0, 1)).swapaxes(0, 1)}


def drift(particles, seconds):
    moved = particles.copy()
    moved[:, 0] += np.float32(seconds) * particles[:, 1]
    return {"particles": moved}
