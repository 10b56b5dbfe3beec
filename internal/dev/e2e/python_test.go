package e2e

import (
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestCodeImportsWhatItHasWritten(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy("--sessions", "1")}).Connect(t)
	c.Call(t, "run_code", harness.Args{"code": `
import os, sys, importlib, traceback, json
os.makedirs("lib/uuid")
for path in "statistics.py", "calendar.py", "secrets.py", "json.py", "lib/uuid/__init__.py":
    open(path, "w").write("own = True")
open("helper.py", "w").write("from calendar import own")
sys.path.insert(0, "lib")
import statistics, helper, uuid, json
print(statistics.own, helper.own, uuid.own, importlib.import_module("secrets").own, json.dumps("was imported first"))
try:
    import absent
except ImportError:
    print(traceback.format_exc().count("File "), "frame")
`}).Want(t, tools.OK, `True True True True "was imported first"`, "1 frame")
	step(t, c, "own", 1, "import statistics; statistics.mean([1, 3])").Want(t, tools.OK, "2")
	step(t, c, "own", 2, "open('statistics.py', 'w').write('mean = 7'); import statistics; statistics.mean").Want(t, tools.OK, "7")
}

func TestASessionsOpenFileIsGatheredWhole(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy("--sessions", "1")}).Connect(t)
	step(t, c, "log", 1, "log = open('out/log.txt', 'w'); log.write('x' * 123)").Want(t, tools.OK, "123 B")
}

func TestPlotsJoinAndOrderArabicAndHebrew(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy()}).Connect(t)
	c.Call(t, "run_code", harness.Args{"code": `
import io, matplotlib
matplotlib.use("Agg")
from matplotlib.figure import Figure
def drawn(label):
    figure, out = Figure(figsize=(2, 1)), io.BytesIO()
    figure.text(0, 0.5, label)
    figure.savefig(out, format="raw")
    return out.getvalue()
# Each is written as it is read, and then as its glyphs stand from left to right.
print([drawn(a) == drawn(b) for a, b in [
    ("\u062e\u0644\u0627\u0644 12", "12 \ufedd\ufefc\ufea7"), ("\u05e9\u05dc\u05d5\u05dd", "\u05dd\u05d5\u05dc\u05e9"), ("12", "21")]])
`}).Want(t, tools.OK, "[True, True, False]")
}
