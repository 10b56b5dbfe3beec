//go:build kvm

package vmpool

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/image"
)

func TestNestedKVM(t *testing.T) {
	inOuterMachine(t, stageOuterRoot,
		outerStep{"/work/cgroup.test -test.v", "cgroups v2"},
		outerStep{"/work/vmpool.test -test.v -test.run='^TestDrivers$/^qemu$'", "--- PASS: TestDrivers/qemu "},
		outerStep{"/work/cofferdam call run_code 'code=print(6*7)' --json --timeout=5m", `"qemu"`})
}

// stageOuterRoot gathers the host's programs that the driver and the tests use,
// with their libraries, and the guest image.
func stageOuterRoot(t *testing.T, tree, cache string, img image.Image) {
	files, _ := filepath.Glob("/usr/lib/*/qemu/accel-*.so")
	for _, name := range []string{arch.Guest().QEMU, "bwrap", "mke2fs", "mkfs.erofs", "sh", "dd", "sleep"} {
		program, err := exec.LookPath(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(append(files, program), regexp.MustCompile(`/\S+`).FindAllString(mustExec(t, "ldd", program), -1)...)
	}
	for _, pattern := range []string{"/usr/share/qemu/*.bin", "/usr/share/seabios/*.bin"} {
		firmware, _ := filepath.Glob(pattern)
		files = append(files, firmware...)
	}
	slices.Sort(files)
	stageImage(t, tree, cache, img)
	mustExec(t, slices.Concat([]string{"cp", "--dereference", "--parents", "--target-directory", tree}, slices.Compact(files))...)
	mustExec(t, "mkdir", "-p", filepath.Join(tree, "bin"))
	mustExec(t, "ln", "-s", "/usr/bin/sh", filepath.Join(tree, "bin"))
}
