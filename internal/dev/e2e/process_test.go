package e2e

import (
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// sh starts programs with vfork, and cannot be stopped until the agent has let its child execute.
func TestASessionOfTheProcessDriverGoesOnWhileItStartsPrograms(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: []string{"--driver", "process", "--sessions", "1"}}).Connect(t)
	bash := harness.Args{"language": "bash"}
	step(t, c, "busy", 1, "x=41; while :; do /bin/true; done & sh -c 'while :; do /bin/true; done' &", bash).Want(t, tools.OK)
	for call := 2; call < 20; call++ {
		time.Sleep(50 * time.Millisecond) // for the box to be frozen
		step(t, c, "busy", call, "/bin/echo $((x + 1))", bash).Want(t, tools.OK, "42")
	}
}
