"""Laid out as JAX's own is, since memback reads it without importing anything."""

_version = "9.1.0"
