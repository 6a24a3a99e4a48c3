"""Between Loopy's objects and polyc's kernels: reading texts, types, building, calling and reading back."""
