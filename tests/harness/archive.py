"""The format of core/base/archive.h, and the reports that workers send in it."""

import ctypes
import math
import struct

CODES = "BIqfds"  # struct's, by dtype; the last is text
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
XXH3.argtypes, XXH3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
EPOCH_FIGURES = ["loss", "learning_rate", "grad_norm", "validation_loss", "validation_metric",
                 "dead_units"]
RUNNING, SUCCEEDED = 1, 3


def tensor(name, code, items, shape=None):
    if code == "s":
        data = b"".join(text.encode() + b"\0" for text in items)
    else:
        data = items if code == "B" else struct.pack(f"<{len(items)}{code}", *items)
    shape = shape or [len(items)]
    return struct.pack(f"<B{len(name)}sBB{len(shape)}QQ", len(name), name.encode(),
                       CODES.index(code), len(shape), *shape, len(data)) + data


def pack(tensors):
    body = b"DSCA" + struct.pack("<I", 1) + b"".join(tensors)
    return body + struct.pack("<Q", XXH3(body, len(body)))


def scores(metrics="{}", label=0):
    """A report's tensors for the scores of two classes, with one validation row."""
    rows = pack([tensor("total", "q", [1]), tensor("rows", "I", [0]), tensor("folds", "B", b"\0"),
                 tensor("truth", "I", [label]), tensor("outputs", "f", [0, 1])])
    return [tensor("scores.metrics", "s", [metrics]), tensor("scores.figures", "d", [0] * 13 * 24),
            tensor("scores.warnings", "s", []), tensor("scores.rows", "B", rows)]


def tensors_of(archive):
    """Each tensor's code, shape and bytes, by name."""
    at, tensors = 8, {}
    while at < len(archive) - 8:
        head = struct.Struct(f"<x{archive[at]}sBB")
        name, dtype, rank = head.unpack_from(archive, at)
        *shape, size = struct.unpack_from(f"<{rank + 1}Q", archive, at + head.size)
        at += head.size + 8 * (rank + 1) + size
        tensors[name.decode()] = CODES[dtype], shape, archive[at - size:at]
    return tensors


def texts_of(archive):
    """The tensors that hold one text, by name."""
    return {name: data[:-1].decode() for name, (code, shape, data) in tensors_of(archive).items()
            if code == "s" and math.prod(shape) == 1}


def report(epochs, epoch_steps, state=RUNNING, checkpoint=b"", model=b"", diverged=False, more=()):
    """A report of a range of epochs, as server/executors/remote/wire.c reads it."""
    before, last = epochs[0] - 1, epochs[-1]
    counts = {"rows": 64 * epoch_steps, "batch_rows": 64, "after_step": before * epoch_steps,
              "after_epoch": before, "step": last * epoch_steps, "steps": 10**9, "epoch": last,
              "epochs": 10**6, "samples": 0, "best_epoch": last}
    figures = {"seconds_before": before, "seconds": last, "recent_loss": 0.5, "loss": 0.5,
               "validation_loss": 0.5, "validation_metric": 0.5}
    steps = len(epochs) * epoch_steps
    return pack([
        tensor("next", "I", [state]), tensor("status", "I", [3 if diverged else 0]),
        *(tensor(name, "q", [count]) for name, count in counts.items()),
        *(tensor(name, "d", [figure]) for name, figure in figures.items()),
        tensor("kernel", "s", ["avx512"]), tensor("precision", "s", ["fp32"]),
        tensor("step_records", "f", [0.5, 0.001, 1] * steps, [steps, 3]),
        tensor("epochs.epoch", "q", epochs),
        tensor("epochs.step", "q", [epoch * epoch_steps for epoch in epochs]),
        *(tensor(f"epochs.{name}", "d", [0.5] * len(epochs)) for name in EPOCH_FIGURES),
        tensor("checkpoint", "B", checkpoint), tensor("model", "B", model),
        tensor("warnings", "s", []), *more])
