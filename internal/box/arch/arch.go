// Package arch holds all that differs between x86-64 and arm64. Each has a file
// that describes its guests, and a host_ file for what is compiled only there.
// It trusts what the host's kernel says of its CPU.
package arch

import (
	"bufio"
	"debug/elf"
	"os"
	"runtime"
	"strings"
)

// An Arch is what a guest of one architecture needs.
type Arch struct {
	// Name is the same in Go, Debian and OCI.
	Name string
	ELF  elf.Machine

	// QEMU is the program, and QEMUPackage the Debian package that has it.
	QEMU, QEMUPackage string
	// Machine, KVMCPU and EmulatedCPU are values of QEMU's -M and -cpu.
	Machine, KVMCPU, EmulatedCPU string
	// Clone is added to QEMU's arguments where it is given no kernel.
	Clone []string

	// These are kernel arguments: under QEMU, added to those under emulation,
	// and under Firecracker.
	OnQEMU, Emulated, OnFirecracker string
}

// guest is set by the linker. It differs from the host only in the builds with
// which this project makes and tests the other architecture's images.
var guest = runtime.GOARCH

// Guest is the architecture of every box.
func Guest() Arch {
	if guest == "arm64" {
		return arm64()
	}
	return amd64()
}

// NameOf names the architecture of a program.
func NameOf(machine elf.Machine) string {
	for _, a := range []Arch{amd64(), arm64()} {
		if a.ELF == machine {
			return a.Name
		}
	}
	return machine.String()
}

// Native says whether a guest's programs can run on the host's CPU.
func Native() bool { return guest == runtime.GOARCH }

// cpuInfo returns a field of the first processor.
func cpuInfo(field string) string {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
