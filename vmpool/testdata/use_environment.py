import os
import subprocess
from pathlib import Path

packages = Path("app/packages")
module = packages / "left/index.js"
print(
    module.read_text(),
    sorted(os.listdir(packages)),
    subprocess.check_output([packages / "tool"], text=True).strip(),
    end=" ",
)
module.write_text("changed")
(packages / "left/new").write_text("new")
(packages / "tool").unlink()
print(Path("/run/environment/js/left/index.js").read_text())
