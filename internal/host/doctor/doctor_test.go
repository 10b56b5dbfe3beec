package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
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
