"""Has SQLAlchemy take postgres:// URLs, as every other client does.

Each Python in the box runs this as it starts, so it imports nothing until asked.
"""

import sys

ALIAS = "sqlalchemy.dialects.postgres"


class PostgresAlias:
    """Finds the module that SQLAlchemy looks for under a URL's scheme."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != ALIAS:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        import importlib

        sys.modules[ALIAS] = importlib.import_module("sqlalchemy.dialects.postgresql")


sys.meta_path.append(PostgresAlias())  # type: ignore[arg-type]
