"""Every transform that a .knl schedule can call, with the kernel as its first argument. Each returns a new kernel.

The functions are made from the library's own table. transforms.pyi gives their types.
"""

from ._calls import all_transforms

_transforms = all_transforms()
globals().update(_transforms)
__all__ = list(_transforms)
