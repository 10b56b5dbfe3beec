//go:build kvm

package vmpool

import (
	"path/filepath"
	"testing"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/image"
)

// TestInAnArm64Machine installs the package in an emulated machine, and runs
// there each driver but the emulated one, which would be hundreds of times slower
// than native.
func TestInAnArm64Machine(t *testing.T) {
	packages, _ := filepath.Glob("../dist/*_arm64.deb")
	if arch.Guest().Name != "arm64" || len(packages) != 1 {
		t.Fatal("run this with `make test-arm64`")
	}
	root := debianRoot(t)
	suite := func(name string) outerStep {
		return outerStep{"/work/vmpool.test -test.v -test.run='^TestDrivers$/^" + name + "$'", "--- PASS: TestDrivers/" + name + " "}
	}
	const asUser = "setpriv --reuid=stranger --regid=stranger --groups=993 env HOME=/home/stranger COFFERDAM_TIMEOUT=5m "
	// Each machine has one CPU, since two spend their time flushing each other's TLB.
	for _, machine := range []struct {
		asked, gets string
		more        []outerStep
	}{
		{driverAuto, driverKVM, []outerStep{{"/work/jail.test -test.v", "cgroups v2"}}},
		{driverGVisor, driverGVisor, []outerStep{suite(driverProcess)}},
	} {
		t.Run(machine.gets, func(t *testing.T) {
			t.Parallel()
			inOuterMachine(t, func(t *testing.T, tree, cache string, img image.Image) {
				mustExec(t, "cp", "-a", root, tree)
				mustExec(t, "cp", packages[0], "../internal/dev/setup/trial-user.sh", filepath.Join(tree, "opt"))
				stageImage(t, tree, cache, img)
			}, append([]outerStep{
				{"uname -m", "aarch64"},
				{"dpkg --install /opt/*.deb", "Setting up cofferdam"},
				{"useradd --create-home stranger", ""},
				{"chown -R stranger: /cache", ""},
				{asUser + "sh /opt/trial-user.sh --driver " + machine.asked, "All three tools work for stranger"},
				{asUser + "cofferdam call run_code code=1 --json", `"` + machine.gets + `"`},
				{"chown -R root: /cache", ""},
				suite(machine.gets),
			}, machine.more...)...)
		})
	}
}
