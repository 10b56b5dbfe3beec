//go:build kvm

package vmpool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
)

// The qemu driver is run on a real KVM without touching this host's: an emulated
// machine's CPU can virtualize, and the kernel in it makes a KVM of its own. That
// machine has cgroups v2, which are tested there too.

const outerVerdict = "everything passed in the outer machine"

// An outerStep is a command for the outer machine's shell. It must succeed, and
// say what is wanted.
type outerStep struct{ Command, Want string }

// inOuterMachine boots that machine, with a build of these tests as its init. stage
// makes its root, to which the project's programs are added under /work.
func inOuterMachine(t *testing.T, stage func(t *testing.T, tree, cache string, img image.Image), steps ...outerStep) {
	cache, dir := ownFolder(t)
	store := image.NewStore(cache)
	defer store.Close()
	img, err := store.Ensure(t.Context(), "", func(step string) { t.Log(step) })
	if err != nil {
		t.Fatal(err)
	}
	tree, disk, initramfs := filepath.Join(dir, "tree"), filepath.Join(dir, "disk"), filepath.Join(dir, "initramfs")
	stage(t, tree, cache, img)
	stageWork(t, tree, steps)
	mustExec(t, "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, disk, "12G")
	if err := driver.WriteInitramfs(initramfs, filepath.Join(tree, "work/vmpool.test"), img.Modules); err != nil {
		t.Fatal(err)
	}

	guest := arch.Guest()
	hardware := map[string][]string{
		"amd64": {"-M", guest.Machine, "-cpu", "max,-la57,-avx,-avx2,-erms"},
		"arm64": {"-M", guest.Machine + ",virtualization=on", "-cpu", guest.EmulatedCPU},
	}
	outer := exec.CommandContext(t.Context(), guest.QEMU, append(hardware[guest.Name],
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-accel", "tcg", "-m", "4G", "-serial", "stdio",
		"-drive", "if=none,id=outer,format=raw,cache=unsafe,file="+disk, "-device", "virtio-blk-device,drive=outer",
		"-drive", "if=none,id=image,format=raw,readonly=on,file.locking=off,file="+img.Root, "-device", "virtio-blk-device,drive=image",
		"-kernel", img.Kernel, "-initrd", initramfs,
		"-append", fmt.Sprintf("quiet panic=-1 mitigations=off %s %s %s", guest.OnQEMU, guest.Emulated, arch.EmulatedClock()))...)
	var console bytes.Buffer
	outer.Stdout, outer.Stderr = io.MultiWriter(&console, t.Output()), t.Output()
	outer.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if err := outer.Run(); err != nil || !strings.Contains(console.String(), outerVerdict) {
		t.Fatalf("the outer machine ended with %v, and did not pass", err)
	}
}

// stageImage fills the outer machine's cache.
func stageImage(t *testing.T, tree, cache string, img image.Image) {
	images := filepath.Join(tree, "cache/images")
	mustExec(t, "mkdir", "-p", filepath.Join(images, "sha256"))
	mustExec(t, "cp", "-a", filepath.Dir(img.Root), filepath.Join(images, "sha256"))
	mustExec(t, "cp", "-a", filepath.Join(cache, "images/names"), images)
}

func stageWork(t *testing.T, tree string, steps []outerStep) {
	for _, folder := range []string{"dev", "proc", "sys", "tmp", "image", "work"} {
		mustExec(t, "mkdir", "-p", filepath.Join(tree, folder))
	}
	work := filepath.Join(tree, "work")
	mustExec(t, "cp", "-r", "testdata", guestBinary(t), work)
	build := []string{"env", "CGO_ENABLED=0", "GOARCH=" + arch.Guest().Name, "go"}
	mustExec(t, append(build, "build", "-trimpath", "-o", work, "cofferdam/cmd/cofferdam")...)
	mustExec(t, append(build, "test", "-c", "-trimpath", "-tags", "kvm", "-o", work, ".", "cofferdam/internal/box/cgroup", "cofferdam/internal/box/jail")...)
	encoded, _ := json.Marshal(steps)
	if err := os.WriteFile(filepath.Join(work, "steps.json"), encoded, 0o644); err != nil {
		t.Fatal(err)
	}
}

// TestMain takes over when this program is the outer machine's process 1.
func TestMain(m *testing.M) {
	if os.Getpid() != 1 || os.Args[0] != "/init" {
		os.Exit(m.Run())
	}
	err := setUpOuterMachine()
	if err == nil {
		err = runInOuterMachine()
	}
	if err != nil {
		fmt.Println("the outer machine failed:", err)
	} else {
		fmt.Println(outerVerdict)
	}
	_ = unix.IoctlSetInt(1, unix.TCSBRK, 1) // waits for the console to drain
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

func setUpOuterMachine() error {
	mount := func(source, target, kind string, flags uintptr) error {
		return errors.Join(os.MkdirAll(target, 0o755), os.NewSyscallError("mount "+target, unix.Mount(source, target, kind, flags, "")))
	}
	modules, _ := filepath.Glob("/*.ko")
	for _, name := range slices.DeleteFunc(modules, func(name string) bool { return strings.Contains(name, "vsock") }) {
		// One that does not load shows when a disk cannot be mounted.
		if module, err := os.ReadFile(name); err == nil {
			_ = unix.InitModule(module, "")
		}
	}
	if err := mount("devtmpfs", "/dev", "devtmpfs", 0); err != nil {
		return err
	}
	root, guestImage := "/dev/vda", "/dev/vdb"
	for tries := 0; mount(root, "/new", "ext4", 0) != nil; tries++ {
		if root, guestImage = guestImage, root; tries > 100 {
			return errors.New("found no root disk")
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.Join(
		os.Chdir("/new"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."),
		mount("devtmpfs", "/dev", "devtmpfs", 0), mount("proc", "/proc", "proc", 0), mount("sysfs", "/sys", "sysfs", 0),
		mount("securityfs", "/sys/kernel/security", "securityfs", 0),
		mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0), mount(guestImage, "/image", "erofs", unix.MS_RDONLY),
		loadKVM(), raiseLoopback(),
		os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+memory +pids +cpu"), 0),
		// As udev leaves it.
		os.Chown(driver.KVMDevice, 0, 993), os.Chmod(driver.KVMDevice, 0o660))
}

func loadKVM() error {
	if arch.Guest().Name == "arm64" {
		return nil // It is part of the kernel.
	}
	modprobe := exec.Command("/usr/sbin/modprobe", "kvm_amd")
	modprobe.SysProcAttr, modprobe.Dir, modprobe.Stderr = &unix.SysProcAttr{Chroot: "/image"}, "/", os.Stderr
	return modprobe.Run()
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// runInOuterMachine gives each command a cgroup of its own, as systemd would.
func runInOuterMachine() error {
	var steps []outerStep
	encoded, err := os.ReadFile("/work/steps.json")
	if err = errors.Join(err, json.Unmarshal(encoded, &steps)); err != nil {
		return err
	}
	var failures error
	for i, step := range steps {
		unit := fmt.Sprint("/sys/fs/cgroup/unit", i)
		if err := os.Mkdir(unit, 0o755); err != nil {
			return err
		}
		group, err := unix.Open(unit, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		fmt.Println("$", step.Command)
		var out bytes.Buffer
		cmd := exec.Command("/usr/bin/sh", "-c", "exec "+step.Command)
		cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp", "COFFERDAM_CACHE=/cache", "COFFERDAM_TEST_BIN=/work"}
		cmd.Dir, cmd.Stdout, cmd.Stderr = "/work", io.MultiWriter(&out, os.Stdout), io.MultiWriter(os.Stderr) // no terminal, so no spinner
		cmd.SysProcAttr = &unix.SysProcAttr{UseCgroupFD: true, CgroupFD: group}
		began := time.Now()
		err = cmd.Run()
		fmt.Println("that took", time.Since(began).Round(time.Second))
		if err != nil || !strings.Contains(out.String(), step.Want) {
			failures = errors.Join(failures, fmt.Errorf("%s failed, or did not say %s", step.Command, step.Want), err)
		}
	}
	return failures
}
