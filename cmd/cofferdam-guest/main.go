//go:build linux && (amd64 || arm64)

// Command cofferdam-guest is the init process and agent inside every box. The
// server puts it there; it is of no use on a host.
package main

import (
	"fmt"
	"os"

	"cofferdam/internal/guest/agent"
	"cofferdam/internal/wire"
)

func main() {
	boot, inBox := os.LookupEnv(wire.BootVariable)
	if !inBox || os.Getpid() != 1 {
		// `cofferdam doctor` reads this line.
		fmt.Printf("cofferdam-guest, protocol %d: runs only inside a box, where cofferdam starts it\n", wire.Version)
		return
	}
	// When init ends the kernel panics, which stops the VM.
	fmt.Fprintln(os.Stderr, "cofferdam-guest:", agent.Run(boot))
	os.Exit(1)
}
