//go:build compat

package released

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestItCanFail builds this tree with a flag removed and the audit log's format
// changed, and runs the tests of those promises against it.
func TestItCanFail(t *testing.T) {
	dir, overlay := t.TempDir(), map[string]string{}
	for folder, edit := range map[string][2]string{
		"cmd/cofferdam":       {"(?m)^(\tOutside +bool +)`.*`", "$1`kong:\"-\"`"},
		"internal/host/audit": {`(?m)^const formatVersion = \d+`, "const formatVersion = 99"},
	} {
		pattern, edited := regexp.MustCompile(edit[0]), len(overlay)
		files, err := filepath.Glob(filepath.Join(current.source, folder, "*.go"))
		check(t, err)
		for _, file := range files {
			if source := read(t, file); pattern.MatchString(source) {
				original, err := filepath.Abs(file)
				check(t, err)
				overlay[original] = filepath.Join(dir, filepath.Base(file))
				write(t, overlay[original], pattern.ReplaceAllString(source, edit[1]))
			}
		}
		if len(overlay) == edited {
			t.Fatalf("nothing in %s matches %s any more", folder, edit[0])
		}
	}
	encoded, err := json.Marshal(map[string]any{"Replace": overlay})
	check(t, err)
	write(t, dir+"/overlay.json", string(encoded))
	check(t, os.Symlink(current.binary+"-guest", dir+"/cofferdam-guest"))
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-overlay", dir+"/overlay.json", "-o", dir+"/cofferdam", "cofferdam/cmd/cofferdam")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	tests := exec.Command(os.Args[0], "-test.run", "^(TestCommandLine|TestAuditChain)$")
	tests.Env = append(os.Environ(), "COFFERDAM_TEST_BIN="+dir)
	out, _ := tests.CombinedOutput()
	for _, want := range []string{"FAIL: TestCommandLine", lost + ": `cofferdam token revoke` takes --outside", "FAIL: TestAuditChain", "format"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("the broken build's tests do not say %q:\n%s", want, out)
		}
	}
}
