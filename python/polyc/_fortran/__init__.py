"""Fortran's static-control loops as kernels, for `polyc import` and `polyc.loopy.parse_fortran`.

`source` has fparser read the text. `statements`, with `scopes`, `expressions` and `intrinsics`, makes the typed tree of
`tree`, in which calls are inlined and array syntax is spelt out. `simplify` and `writer` make a kernel's parts of that.
The program `polyc` carries a copy of this folder, so nothing in it imports the rest of the package.
"""
