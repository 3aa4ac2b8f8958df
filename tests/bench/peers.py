"""Training speed of the peers, in samples a second, each set up as an expert would.

Usage: python peers.py PEER WORKLOAD_AS_JSON SECONDS
Each line of input asks for one timing, of about that many seconds.
Rows are shuffled each epoch and every step's loss is kept. Warm-up and compilation are not timed.
Only JAX takes a workload's options; the others train with Adam, ReLU and softmax.
"""

import json
import os
import statistics
import sys
import time

import numpy as np

from report import seconds
from workloads import RATE, Workload


def torch_epoch(workload, bf16=False):
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)
    layers = []
    for a, b in zip(workload.sizes, workload.sizes[1:]):
        layers += [torch.nn.Linear(a, b), torch.nn.ReLU()]
    net = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)
    x, y = map(torch.from_numpy, workload.data())
    y = y.long()

    def epoch():
        losses = []
        for rows in torch.randperm(len(x)).split(workload.batch):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                logits = net(x.index_select(0, rows))
                loss = torch.nn.functional.cross_entropy(logits, y.index_select(0, rows))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

    return epoch


def jax_optimizer(workload, rate):
    import optax

    others = {"momentum": lambda rate: optax.sgd(rate, 0.9)}
    optimizer = (others.get(workload.optimizer) or getattr(optax, workload.optimizer))(rate)
    return optax.chain(optax.clip_by_global_norm(1), optimizer) if workload.clips else optimizer


def jax_loss(workload, bf16):
    """Gives loss(parameters, x, y, dropout key or None)."""
    import jax
    import jax.numpy as jnp
    import optax

    def dot(a, w):
        kind = jnp.bfloat16 if bf16 else jnp.float32
        return jnp.dot(a.astype(kind), w.astype(kind), preferred_element_type=jnp.float32)

    def loss(parameters, x, y, key=None):
        for layer, (w, b) in enumerate(parameters[:-1]):
            x = getattr(jax.nn, workload.activation)(dot(x, w) + b)
            if workload.dropout and key is not None:
                keep = 1 - workload.dropout
                x *= jax.random.bernoulli(jax.random.fold_in(key, layer), keep, x.shape) / keep
        outputs = dot(x, parameters[-1][0]) + parameters[-1][1]
        if workload.regresses:
            return ((outputs - y) ** 2).mean()
        return optax.softmax_cross_entropy_with_integer_labels(outputs, y).mean()

    return loss


def jax_trainer(workload, x, y, rate=RATE, bf16=False):
    """Gives the first state, and a compiled scan(state, batches of row numbers) over an epoch."""
    import jax
    import jax.numpy as jnp
    import optax

    rng = np.random.default_rng(0)
    parameters = [(jnp.float32(rng.normal(0, (2 / a) ** 0.5, (a, b))), jnp.zeros(b))
                  for a, b in zip(workload.sizes, workload.sizes[1:])]
    optimizer, loss_of = jax_optimizer(workload, rate), jax_loss(workload, bf16)

    @jax.jit
    def scan(state, order, x, y):
        def step(state, rows):
            parameters, moments = state
            key = jax.random.key(rows[0], impl="rbg")
            loss, gradients = jax.value_and_grad(loss_of)(parameters, x[rows], y[rows], key)
            updates, moments = optimizer.update(gradients, moments, parameters)
            return (optax.apply_updates(parameters, updates), moments), loss

        state, losses = jax.lax.scan(step, state, order)
        held_out = len(x) // 10
        return state, (losses, workload.validates and loss_of(state[0], x[:held_out], y[:held_out]))

    x, y = jnp.asarray(x), jnp.asarray(y)
    return (parameters, optimizer.init(parameters)), lambda state, order: scan(state, order, x, y)


def jax_epoch(workload, bf16=False):
    state, scan = jax_trainer(workload, *workload.data(), bf16=bf16)
    rng = np.random.default_rng(0)

    def epoch():
        nonlocal state
        state, (losses, _) = scan(state, rng.permutation(workload.rows).reshape(-1, workload.batch))
        losses.block_until_ready()

    return epoch


def sklearn_epoch(workload):
    from sklearn.neural_network import MLPClassifier

    x, y = workload.data()
    net = MLPClassifier(workload.sizes[1:-1], batch_size=workload.batch, alpha=0)
    return lambda: net.partial_fit(x, y, classes=np.arange(workload.sizes[-1]))


PEERS = {
    "scikit-learn": sklearn_epoch,
    "PyTorch": torch_epoch,
    "JAX": jax_epoch,
    "PyTorch bf16": lambda workload: torch_epoch(workload, bf16=True),
    "JAX bf16": lambda workload: jax_epoch(workload, bf16=True),
}


def main():
    workload = Workload(**json.loads(sys.argv[2]))
    epoch = PEERS[sys.argv[1]](workload)
    epoch()
    for _ in sys.stdin:
        times, end = [], time.perf_counter() + float(sys.argv[3])
        while time.perf_counter() < end:
            times.append(seconds(epoch))
        print(workload.rows / statistics.median(times), flush=True)


if __name__ == "__main__":
    main()
