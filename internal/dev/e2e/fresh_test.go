package e2e

import (
	"regexp"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

// TestAWaitingInterpreterAgreesWithAFreshOne runs each script in
// testdata/runcode/fresh.txt twice: as the code of a call, and from a file in an
// interpreter that bash starts for it.
func TestAWaitingInterpreterAgreesWithAFreshOne(t *testing.T) {
	t.Parallel()
	c := harness.Stdio(t, harness.Options{Args: harness.Heavy("--pool", "1", "--timeout", "4m")}).Connect(t)
	fresh := map[string]string{
		"python":     "cat >.main.py; exec python3 /work/.main.py",
		"javascript": "cat >.main.js; exec node /work/.main.js",
		"bash":       "cat >.main.sh; exec bash /work/.main.sh",
	}
	// The file's name differs, and so do the frames below the code's own.
	ownFile := regexp.MustCompile(`(file://)?(/run/code/|/work/\.?)main\.m?(py|js|sh)`)
	frames := regexp.MustCompile(`(?m)^ +at .*\n`)
	outcome := func(r harness.Result) string {
		head, _, _ := strings.Cut(r.Text, ".")
		return head + "\n" + frames.ReplaceAllString(ownFile.ReplaceAllString(strings.Join(r.Blocks(), "|"), "main"), "")
	}
	for _, part := range strings.Split("\n"+script(t, "runcode/fresh.txt"), "\n--- ")[1:] {
		head, code, _ := strings.Cut(part, "\n")
		language, _, _ := strings.Cut(head, " ")
		t.Run(head, func(t *testing.T) {
			got := outcome(c.Call(t, "run_code", harness.Args{"language": language, "code": code}))
			want := outcome(c.Call(t, "run_code", harness.Args{"language": "bash", "code": fresh[language], "stdin": code}))
			if got != want || !strings.Contains(want, "reached") {
				t.Errorf("the waiting one gave:\n%s\nthe fresh one:\n%s", got, want)
			}
		})
	}
}
