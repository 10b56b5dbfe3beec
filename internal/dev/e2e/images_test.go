package e2e

import (
	"fmt"
	"testing"

	"cofferdam/internal/dev/harness"
)

func TestDefaultImageIsBuiltOnce(t *testing.T) {
	home := harness.NewHome(t)
	first := wantExit(t, home, 0, []string{"image", "build"}, `sha256:\w{64}`)
	if again := wantExit(t, home, 0, []string{"image", "build"}); again.Stdout != first.Stdout || again.Stderr != "" {
		t.Errorf("the second build did some work:\n%s%s", again.Stderr, again.Stdout)
	}
	wantExit(t, home, 0, []string{"image", "list"}, `default +sha256:\w{64} +[\d.]+ [MG]iB`)
	wantExit(t, home, 1, []string{"image", "build", "--name", "x", "--from", "./typo.tar"}, "no such file")
}

// profileWithImage is a config that gives the default subject an image.
func profileWithImage(name string) string {
	return fmt.Sprintf("[profiles.mine]\nsubjects = [\"local\"]\nimage = %q\n", name)
}

func TestProfileNeverGetsAnotherImage(t *testing.T) {
	home := harness.NewHome(t)
	home.WriteConfig(t, profileWithImage("unbuilt"))
	wantExit(t, home, 1, []string{"call", "run_code", "code=1200 + 34"}, "cofferdam image build --name unbuilt")
	wantExit(t, home, 0, []string{"call", "run_code", "code=1200 + 34", "--subject", "other"}, "1234")
}
