package driver

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// KVMDevice may be opened only after CheckKVM has passed.
const KVMDevice = "/dev/kvm"

// CheckKVM looks at the CPU first, and never touches the device without its
// say-so: some hosts offer one that hangs the machine when it is used.
func CheckKVM() error {
	flags := strings.Fields(cpuInfo("flags"))
	if !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return errors.New("the CPU shows no vmx or svm flag; turn on virtualization in the firmware, or nested virtualization for this VM")
	}
	device, err := os.OpenFile(KVMDevice, os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return errors.New("this user may not open /dev/kvm; run `sudo usermod -aG kvm $USER` and log in again")
	case err != nil:
		return fmt.Errorf("%w; load the kvm_intel or kvm_amd module, or pass the device into this container", err)
	}
	return device.Close()
}

// Emulates says whether the driver of this name, which may be "auto", will emulate
// its CPU here. It starts nothing, so it misses a KVM that turns out not to work.
func Emulates(name string) bool {
	return name == "qemu-emulated" || (name == "auto" || name == "") && CheckKVM() != nil
}

// CPUIdentity changes when a snapshot made on one CPU may not run on this one.
func CPUIdentity() string { return cpuInfo("model name") + " " + cpuInfo("flags") }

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
