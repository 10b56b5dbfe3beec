"""Shows what an earlier call left in a variable and in a file, and then leaves its input in both."""

from pathlib import Path

note = Path("note")
print("found", globals().get("left"), note.exists() and note.read_text())
globals()["left"] = input()
note.write_text(globals()["left"])
