package arch

import "debug/elf"

func amd64() Arch {
	return Arch{
		Name: "amd64", ELF: elf.EM_X86_64,
		QEMU: "qemu-system-x86_64", QEMUPackage: "qemu-system-x86",
		Machine: "microvm,acpi=on,pit=on,pic=on,rtc=on",
		KVMCPU:  "host,-vmx,-svm",
		// x86-64-v2, which today's wheels need, with the instructions that speed TLS
		// up. QEMU's "max" is slower: libraries then choose AVX and "rep movsb", which
		// it emulates badly, and paging gains a fifth level. It calls itself a Nehalem
		// because OpenBLAS goes by the model, and would use 3DNow.
		EmulatedCPU: "qemu64,vendor=GenuineIntel,family=6,model=26,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+aes,+pclmulqdq,+rdrand,+fsgsbase,+arat,-svm",
		// The ROM that came with the template's kernel is part of its state.
		Clone: []string{"-option-rom", "pvh.bin"},

		OnQEMU: "console=ttyS0 reboot=t",
		// Without the first two an emulated boot stalls. The last keeps the kernel off
		// cmpxchg16b, after which QEMU 7.2 can leave stray bits in the flags: an
		// interrupt just then turns single-stepping on, and the guest hangs.
		Emulated:      "tsc=reliable no_timer_check clearcpuid=141",
		OnFirecracker: "console=ttyS0 reboot=t i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce",
	}
}
