"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research), from Debian's package."""

import gzip
import io
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def read_fashion(part):
    """The images and labels of "train" or "t10k"."""
    def read(name, header_bytes):
        content = gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def upload_fashion(client, part):
    file = io.BytesIO()
    np.savez(file, **dict(zip("xy", read_fashion(part))))
    return client.upload(file.getvalue())
