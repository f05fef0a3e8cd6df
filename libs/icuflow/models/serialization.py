"""Named arrays as the content of an .npz file, without pickle."""

from io import BytesIO
from typing import Any

import numpy as np


def pack_arrays(**arrays: Any) -> bytes:
    """Return the content of an .npz file that holds the `arrays` or scalars under their keyword names."""
    stream = BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def unpack_arrays(content: bytes) -> dict[str, np.ndarray]:
    """Return the arrays in the .npz `content` by name. Raise ValueError if one needs pickle."""
    with np.load(BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)
