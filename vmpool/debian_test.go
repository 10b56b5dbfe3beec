//go:build kvm

package vmpool

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/image"
)

// debianRoot returns a clean Debian 13 with what the package depends on, and AppArmor.
// COFFERDAM_TEST_ROOT names a folder in which to keep it for the next run.
func debianRoot(t *testing.T) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("making a Debian root takes root")
	}
	root := os.Getenv("COFFERDAM_TEST_ROOT")
	if root == "" {
		_, folder := ownFolder(t)
		root = filepath.Join(folder, "debian")
	}
	if _, err := os.Stat(filepath.Join(root, "usr/bin/bwrap")); err != nil {
		// A mirror that is a snapshot needs the host's settings for dates.
		mustExec(t, "sh", "-c", `apt-config dump Acquire | grep -i -e Check- -e '::Proxy ' | mmdebstrap --aptopt=/dev/stdin "$@" $COFFERDAM_DEBIAN_MIRROR`, "sh",
			"--variant=essential", "--dpkgopt=force-unsafe-io", "--architectures="+arch.Guest().Name, "--skip=check/qemu",
			"--include=bubblewrap,ca-certificates,debian-archive-keyring,e2fsprogs,erofs-utils,mmdebstrap,passwd,procps,"+arch.Guest().QEMUPackage,
			"--include=apparmor,apparmor-profiles,mount", "trixie", root)
	}
	return root
}

// TestOnDebian13 runs the emulated driver's tests on that release's QEMU 10.
func TestOnDebian13(t *testing.T) {
	root := debianRoot(t)
	cache, _ := ownFolder(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	testdata, _ := filepath.Abs("testdata")
	// A chroot would not do: no user namespace can be made in one.
	cmd := exec.CommandContext(t.Context(), "bwrap", "--ro-bind", root, "/", "--dev", "/dev", "--bind", "/proc", "/proc", "--bind", "/sys", "/sys",
		"--perms", "1777", "--tmpfs", "/tmp", "--tmpfs", "/opt", "--bind", cache, "/opt/cache", "--ro-bind", testdata, "/opt/testdata",
		"--ro-bind", self, "/opt/vmpool.test", "--ro-bind", guestBinary(t), "/opt/cofferdam-guest", "--chdir", "/opt", "--cap-add", "ALL", "--die-with-parent",
		"sh", "-c", arch.Guest().QEMU+` --version && exec ./vmpool.test -test.v -test.run='^TestQEMU|^TestDrivers$/^qemu-emulated'`)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/tmp", "COFFERDAM_CACHE=/opt/cache", "COFFERDAM_TEST_BIN=/opt"}
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil || !strings.Contains(string(out), "QEMU emulator version 10.") || !strings.Contains(string(out), "--- PASS: TestDrivers/qemu-emulated ") {
		t.Errorf("the suite did not pass on QEMU 10: %v", err)
	}
}

func mustExec(t *testing.T, command ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
	return string(out)
}

// TestUnderAppArmor loads the profile that Ubuntu puts on bubblewrap, as Debian 13
// ships it, in the outer machine.
func TestUnderAppArmor(t *testing.T) {
	const (
		asUser  = "setpriv --reuid=1000 --regid=1000 --groups=993 "
		profile = "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict"
		// dropInside needs a capability in the jail, which shows the profile in force.
		dropInside = "bwrap --bind / / --cap-add CAP_SETUID setpriv --reuid=65534 echo dropped"
		// Its cache is empty, so it stops short of a trial.
		doctor = `sh -c '/work/cofferdam doctor --home $(mktemp -d) --cache $(mktemp -d) --driver $0 | tr -s " " | grep -e " jail " -e " $0 "' `
	)
	root := debianRoot(t)
	inOuterMachine(t, func(t *testing.T, tree, _ string, _ image.Image) { mustExec(t, "cp", "-a", root, tree) },
		outerStep{dropInside, "dropped"},
		outerStep{doctor + "process", "ok jail"},
		outerStep{"apparmor_parser --replace --skip-cache " + profile, ""},
		outerStep{"sh -c '! " + dropInside + " 2>&1'", "not permitted"},
		outerStep{"/work/jail.test -test.v", "cgroups v2"},
		outerStep{doctor + "qemu", "ok qemu this driver will be used"},
		outerStep{asUser + doctor + "qemu", "ok qemu this driver will be used"},
		outerStep{doctor + "process", "bwrap-userns-restrict"},
		outerStep{asUser + doctor + "process", "bwrap-userns-restrict"},
		// The cure in docs/install.md.
		outerStep{"install -D -m 750 -g 993 /usr/bin/bwrap /opt/cofferdam/bwrap", ""},
		outerStep{`sh -c "echo 'abi <abi/4.0>, profile cofferdam-bwrap /opt/cofferdam/bwrap flags=(unconfined) { userns, }' | apparmor_parser --replace"`, ""},
		outerStep{asUser + "env PATH=/opt/cofferdam:/usr/bin " + doctor + "process", "ok jail"})
}
