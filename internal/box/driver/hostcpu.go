package driver

import (
	"errors"
	"fmt"
	"os"

	"cofferdam/internal/box/arch"
)

// KVMDevice may be opened only after CheckKVM has passed.
const KVMDevice = "/dev/kvm"

// CheckKVM looks at the CPU first, and never touches the device without its
// say-so: some hosts offer one that hangs the machine when it is used.
func CheckKVM() error {
	if !arch.Native() {
		return errors.New("this build's guests are for another CPU")
	}
	if err := arch.Virtualizes(); err != nil {
		return err
	}
	device, err := os.OpenFile(KVMDevice, os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return errors.New("this user may not open /dev/kvm; run `sudo usermod -aG kvm $USER` and log in again")
	case err != nil:
		return fmt.Errorf("%w; %s, or pass the device into this container", err, arch.KVMCure)
	}
	return device.Close()
}

// Emulates says whether the driver of this name, which may be "auto", will emulate
// its CPU here. It starts nothing, so it misses a KVM that turns out not to work.
func Emulates(name string) bool {
	return name == "qemu-emulated" || (name == "auto" || name == "") && CheckKVM() != nil
}
