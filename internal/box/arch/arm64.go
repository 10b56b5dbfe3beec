package arch

import "debug/elf"

func arm64() Arch {
	return Arch{
		Name: "arm64", ELF: elf.EM_AARCH64,
		QEMU: "qemu-system-aarch64", QEMUPackage: "qemu-system-arm",
		// The kernel finds its devices in a device tree, and none of them is on PCI.
		Machine: "virt,gic-version=max,its=off,acpi=off",
		KVMCPU:  "host,pmu=off",
		// It has the instructions that speed TLS up. QEMU's "max" adds pointer
		// authentication and SVE, which are slow to emulate.
		EmulatedCPU: "cortex-a72,pmu=off",

		// Clones share the kernel's address anyway. A random one turns page table isolation
		// on, even with mitigations=off, and an emulator then drops its TLB at every system call.
		OnQEMU: "console=ttyAMA0 swiotlb=noforce nokaslr",
		// Else the kernel maps itself page by page, which fills the emulated TLB.
		Emulated:      "rodata=off",
		OnFirecracker: "console=ttyS0 swiotlb=noforce",
	}
}
