"""Recognises other libraries' objects without importing those libraries."""

import sys


def is_instance(model: object, qualified_name: str) -> bool:
    """If the class's module was never imported, the model cannot be one."""
    module, _, name = qualified_name.rpartition(".")
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))
