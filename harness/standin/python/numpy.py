"""A double of the one call that memback makes to NumPy for an upload. An array is its bytes."""


def full(size, byte, dtype):
    return bytes([byte]) * size
