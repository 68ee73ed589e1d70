"""Importing the optional libraries."""

from importlib import import_module


def require(module: str, extra: str) -> None:
    """Import a module, or say which extra brings it."""
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of pooling needs {error.name}; install the extra pooling-kernels[{extra}], "
            f'in a checkout with `pip install ".[{extra}]"`',
            name=error.name,
        ) from error
