package driver

import (
	"bufio"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cavaliergopher/cpio"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/wire"
)

// These are far beyond what an emulated cold boot, or the making of a snapshot,
// takes on a host that is busy with other things.
const (
	BootTimeout     = 90 * time.Second
	TemplateTimeout = 15 * time.Minute
)

const (
	// SystemMemory is a VM's room for its kernel, the agent, the waiting
	// interpreters and the cache of its disks.
	SystemMemory = 512 << 20
	// VMMMemory is a VMM's room for itself, translated code included.
	VMMMemory = 256 << 20
	// vmmThreads is several times what a VMM with one CPU starts.
	vmmThreads = 128
)

// GuestMemory is the size of a VM, which nothing in it can pass. The guest's
// kernel holds the code to its own share.
func GuestMemory(spec Spec) int64 {
	const rounding = 2 << 20
	return (spec.Memory + SystemMemory + rounding - 1) / rounding * rounding
}

// VMMLimits hold even if the guest takes its VMM over.
func VMMLimits(spec Spec) cgroup.Limits {
	return cgroup.Limits{Memory: GuestMemory(spec) + VMMMemory, Processes: vmmThreads}
}

// KernelArguments are those that every VMM passes, in any order.
//
// Clones share their address layout whatever is set here. Without randomizing,
// a program lands where it did last time, so its translated code is used again.
// The rest turns off what a box has no use for: code that never runs is never
// translated, which is most of what a call to a fresh clone costs.
func KernelArguments(boot wire.Boot) string {
	return "quiet loglevel=3 panic=-1 norandmaps transparent_hugepage=madvise " +
		"audit=0 nowatchdog nosoftlockup cryptomgr.notests psi=0 lsm=yama cgroup_disable=cpu,cpuset,io,hugetlb,rdma,misc,perf_event " +
		"GODEBUG=asyncpreemptoff=1,updatemaxprocs=0 " + wire.BootVariable + "=" + boot.Encode()
}

// AgentDigest identifies the guest binary, for the key of a snapshot.
func AgentDigest(guestBinary string) (string, error) {
	file, err := os.Open(guestBinary)
	if err != nil {
		return "", fmt.Errorf("%w; cofferdam-guest belongs beside cofferdam, where `make build` and the packages put it", err)
	}
	defer file.Close()
	if program, err := elf.NewFile(file); err == nil && program.Machine != arch.Guest().ELF {
		return "", fmt.Errorf("%s is for %s, and this host is %s; install both programs from one package", guestBinary, arch.NameOf(program.Machine), arch.Guest().Name)
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// WriteInitramfs packs the agent as init, with the modules that it needs to
// reach the image. So a new agent needs no new image.
func WriteInitramfs(path, guestBinary string, modules []string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	archive := cpio.NewWriter(buffered)
	add := func(name, source string) error {
		content, err := os.ReadFile(source)
		if err == nil {
			err = archive.WriteHeader(&cpio.Header{Name: name, Mode: cpio.TypeReg | 0o755, Size: int64(len(content))})
		}
		if err == nil {
			_, err = archive.Write(content)
		}
		return err
	}
	err = add("init", guestBinary)
	for i, module := range modules {
		err = errors.Join(err, add(fmt.Sprintf("%03d-%s", i, filepath.Base(module)), module))
	}
	return errors.Join(err, archive.Close(), buffered.Flush(), file.Close())
}
