"""The real one is a namespace. This file keeps the machine's own plugins from joining it."""
