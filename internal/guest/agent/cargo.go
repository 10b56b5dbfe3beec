package agent

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// pointCargo has cargo use the mirror in place of crates.io, which no variable can do. A
// config that is there already stays, and cargo itself will say if that does not work.
func pointCargo(run *wire.Run) {
	const folder = homeDir + "/.cargo"
	index := run.Env[wire.CargoMirror]
	if index == "" || makeCodeDir(folder) != nil {
		return
	}
	if file, err := os.OpenFile(folder+"/config.toml", os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_NOFOLLOW, 0o644); err == nil {
		_, _ = fmt.Fprintf(file, "[source.crates-io]\nreplace-with = \"mirror\"\n\n[registries.mirror]\nindex = %q\n", index)
		_, _ = file.Chown(userID, userID), file.Close()
	}
}
