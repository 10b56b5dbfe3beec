"""Changes its copy of the project, in the hope that the change is applied."""

from pathlib import Path

path, content = Path(input()), input()
path.parent.mkdir(parents=True, exist_ok=True)
path.write_text(content + "\n")
path.chmod(0o755)
