from .._families.family import class_mass

__all__ = ["class_mass"]
