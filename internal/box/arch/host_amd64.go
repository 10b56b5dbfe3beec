package arch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Audit is how seccomp names the host's own ABI. A call whose number has
// ForeignCalls set is made through x32.
const (
	Audit        = unix.AUDIT_ARCH_X86_64
	ForeignCalls = 0x40000000
)

// HardwareCalls reach ports and segments.
func HardwareCalls() []uint32 { return []uint32{unix.SYS_MODIFY_LDT, unix.SYS_IOPL, unix.SYS_IOPERM} }

// OldChownCalls are the forerunners of fchownat.
func OldChownCalls() []uint32 { return []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN} }

// OldTimeCalls are the forerunners of utimensat that take a descriptor.
func OldTimeCalls() []uint32 { return []uint32{unix.SYS_FUTIMESAT} }

// KVMCure is for a CPU that could run KVM, on a host with no device for it.
const KVMCure = "load the kvm_intel or kvm_amd module"

// Virtualizes fails if the CPU cannot run KVM. It goes by the CPU's flags, so that
// /dev/kvm is not even opened on a host that has the device and cannot use it.
func Virtualizes() error {
	flags := strings.Fields(cpuInfo("flags"))
	if !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return errors.New("the CPU shows no vmx or svm flag; turn on virtualization in the firmware, or nested virtualization for this VM")
	}
	return nil
}

// CPUIdentity changes when a snapshot made on one CPU may not run on this one.
func CPUIdentity() string { return cpuInfo("model name") + " " + cpuInfo("flags") }

// EmulatedClock is the kernel argument that tells an emulated guest the rate of
// the time-stamp counter. It reads the host's, but is too slow and uneven to
// measure it. This takes a tenth of a second, for about one part in a million.
func EmulatedClock() string {
	if !Native() {
		return ""
	}
	firstCount, firstTime := sampleCounter()
	time.Sleep(100 * time.Millisecond)
	lastCount, lastTime := sampleCounter()
	return fmt.Sprintf("tsc_early_khz=%.0f", float64(lastCount-firstCount)/lastTime.Sub(firstTime).Seconds()/1000)
}

func readCounter() uint64

// sampleCounter reads both clocks together, keeping the try that was least disturbed.
func sampleCounter() (count uint64, at time.Time) {
	best := time.Hour
	for range 100 {
		before := time.Now()
		now := readCounter()
		if gap := time.Since(before); gap < best {
			best, count, at = gap, now, before
		}
	}
	return count, at
}
