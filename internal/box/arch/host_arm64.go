package arch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Audit is how seccomp names the host's own ABI. The 32-bit one has another
// name, so no bit of a call's number marks it as foreign.
const (
	Audit        = unix.AUDIT_ARCH_AARCH64
	ForeignCalls = 0
)

// HardwareCalls reach ports and segments, which arm64 lacks.
func HardwareCalls() []uint32 { return nil }

// OldChownCalls are the forerunners of fchownat. arm64 never had them.
func OldChownCalls() []uint32 { return nil }

// OldTimeCalls are the forerunners of utimensat. arm64 never had them.
func OldTimeCalls() []uint32 { return nil }

// KVMCure is for a CPU that could run KVM, on a host with no device for it.
const KVMCure = "turn on nested virtualization if this is a VM"

// Virtualizes fails if the CPU cannot run KVM. No flag says so here, but an arm64
// kernel makes the device only if it works. So this asks whether the kernel is
// one: under a translator such as qemu-user, the device is another CPU's.
func Virtualizes() error {
	if _, err := os.Stat("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"); err != nil {
		return errors.New("/sys shows no arm64 CPU; use the build of Cofferdam for this host's own architecture")
	}
	return nil
}

// CPUIdentity changes when a snapshot made on one CPU may not run on this one.
func CPUIdentity() string {
	return cpuInfo("CPU implementer") + " " + cpuInfo("CPU part") + " " + cpuInfo("Features")
}

// EmulatedClock is empty: the timer tells a guest its own rate.
func EmulatedClock() string { return "" }
