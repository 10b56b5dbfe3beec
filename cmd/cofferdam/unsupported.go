//go:build !linux || !(amd64 || arm64)

// Command cofferdam, on a platform that cannot run the server, only says what to
// do instead. Every other file here has the opposite build constraint.
package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	cure := `Run it on such a host, and connect to it over HTTP: see docs/team.md.`
	switch runtime.GOOS {
	case "darwin":
		cure = `Run it in Docker Desktop, Podman or Lima. "cofferdam init" there prints a config for your client: see "Macs and Windows" in docs/install.md.`
	case "windows":
		cure = `Run it in WSL 2, Docker Desktop or Podman. "cofferdam init" there prints a config for your client: see "Macs and Windows" in docs/install.md.`
	}
	fmt.Fprintf(os.Stderr, "cofferdam: this is %s/%s, and Cofferdam runs only on Linux, on x86-64 or arm64.\n%s\n", runtime.GOOS, runtime.GOARCH, cure)
	os.Exit(1)
}
