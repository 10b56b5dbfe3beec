package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestEachRestrictionHasItsCure(t *testing.T) {
	for setting, want := range map[string]string{
		"user/max_user_namespaces=0":                     "sysctl user.max_user_namespaces=",
		"kernel/unprivileged_userns_clone=0":             "sysctl kernel.unprivileged_userns_clone=1",
		"kernel/apparmor_restrict_unprivileged_userns=1": "apparmor_parser --replace",
		"kernel/apparmor_restrict_unprivileged_userns=0": "containers",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := whyNoNamespaces(fstest.MapFS{"proc/sys/" + name: {Data: []byte(value + "\n")}}); !strings.Contains(got, want) {
			t.Errorf("with %s the cure is %q", setting, got)
		}
	}
}

func TestAContainerIsToldWhatItsHostLacks(t *testing.T) {
	for setting, want := range map[string]string{
		"user/max_user_namespaces=0":                     "host or node",
		"kernel/apparmor_restrict_unprivileged_userns=1": "deploy/apparmor",
	} {
		name, value, _ := strings.Cut(setting, "=")
		host := fstest.MapFS{"proc/sys/" + name: {Data: []byte(value)}, "usr/libexec/cofferdam-entrypoint": {}, "sys/module/apparmor/parameters/enabled": {Data: []byte("Y")}}
		if got := whyNoCapabilities(host); !strings.Contains(got, want) {
			t.Errorf("with %s the cure is %q", setting, got)
		}
	}
}

func TestFolderMustBeMakeable(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, fine := range map[string]bool{".": true, "new/deeper": true, "file": false, "file/under": false} {
		if err := checkWritable(filepath.Join(dir, name), "--home"); (err == nil) != fine {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGVisorIsOfferedOnlyInPlaceOfEmulationAndWithItsAge(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for isolation, want := range map[string]Level{"qemu-emulated": Tip, "gvisor": Warn, "qemu": "", "firecracker": "", "process": ""} {
		r := Diagnosis{Isolation: isolation}
		checkGVisor(t.Context(), &r, time.Date(2028, time.March, 1, 0, 0, 0, 0, time.UTC))
		if want == "" && len(r.Findings) > 0 ||
			want != "" && (len(r.Findings) != 1 || r.Findings[0].Level != want || !strings.Contains(r.Findings[0].Text, "2026-02-24, 24 months ago")) {
			t.Errorf("%s: got %+v", isolation, r.Findings)
		}
	}
}
