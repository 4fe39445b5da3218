"""Laid out as PyTorch's own is, since memback reads it without importing anything."""

__version__ = "9.1.0+standin"
cuda: "str | None" = "12.8"
