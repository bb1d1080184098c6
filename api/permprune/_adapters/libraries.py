"""Recognises other libraries' objects without importing those libraries."""

import sys


def is_instance(model: object, qualified_name: str) -> bool:
    """If the class's module was never imported, the model cannot be one."""
    module, _, name = qualified_name.rpartition(".")
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def public_name(kind: type) -> str:
    """As its users import it, such as `sklearn.ensemble.RandomForestRegressor`."""
    module = kind.__module__
    public = module.partition("._")[0]
    is_exported = getattr(sys.modules.get(public), kind.__name__, None) is kind
    return f"{public if is_exported else module}.{kind.__qualname__}"
