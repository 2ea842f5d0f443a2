"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

import numpy as np


def _log_softmax(x):
    x = x.astype(float)
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def softmax(x):
    return {"y": np.exp(_log_softmax(x))}


def layer_norm(epsilon, x, gamma, beta):
    x = x.astype(float)
    normal = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon)
    return {"y": normal * gamma + beta}


def rms_norm(epsilon, x, weight):
    x = x.astype(float)
    return {"y": x / np.sqrt((x**2).mean(axis=1, keepdims=True) + epsilon) * weight.astype(float)}


def rms_norm_residual(epsilon, x, residual, weight):
    return rms_norm(epsilon, x.astype(float) + residual.astype(float), weight)


def attention(tokens, scale, causal, q, k, v):
    scores = scale * (q.astype(float) @ k.astype(float).mT)
    if causal:
        scores = np.where(np.tri(tokens, dtype=bool), scores, -np.inf)
    return {"o": np.exp(_log_softmax(scores)) @ v}


def quantize(x):
    scales = np.abs(x.astype(float)).max(axis=1) / 127
    return {"q": np.rint(x / scales[:, None]), "scales": scales}


def cross_entropy(classes, logits, labels):
    log_p = _log_softmax(logits)
    one_hot = labels[:, None] == np.arange(classes)
    return {
        "loss": np.where(one_hot, -log_p, 0).sum(axis=1),
        "gradient": np.where(labels[:, None] < 0, 0, np.exp(log_p) - one_hot),
    }


def rope(qkv, positions, dim, base):
    qkv = qkv.astype(float)
    angles = np.outer(positions, float(base) ** (-np.arange(0, dim, 2) / dim))
    real, imag = np.split(qkv[:, :2], 2, axis=-1)
    turned = (real + 1j * imag) * np.exp(1j * angles)[:, None, None, :]
    qkv[:, :2] = np.concatenate([turned.real, turned.imag], axis=-1)
    return {"qkv": qkv}


def adam(config, gradient, weights, m, v):
    rate, beta1, beta2, epsilon, decay, step = config.item()
    gradient, weights, m, v = (array.astype(float) for array in (gradient, weights, m, v))
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient**2
    update = m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + epsilon)
    return {"weights": weights * (1 - rate * decay) - rate * update, "m": m, "v": v}


def kmeans(points, centroids):
    points, centroids = points.astype(float), centroids.astype(float)
    labels = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    for cluster in np.unique(labels):
        centroids[cluster] = points[labels == cluster].mean(axis=0)
    return {"labels": labels, "centroids": centroids}


def mxfp8(x):
    scales = 2.0 ** (np.floor(np.log2(np.abs(x.astype(float)).max(axis=1))) - 8)
    return {"q": np.clip(x / scales[:, None], -448, 448), "scales": scales}
