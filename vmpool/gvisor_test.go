package vmpool

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/box/gvisor"
)

func TestANewerRunscIsUsedOnlyOnceItsBoxHasAnswered(t *testing.T) {
	guest := guestBinary(t)
	_, released := gvisor.Find(t.Context())
	path, err := gvisor.Shipped(t.Context(), realEnv(t, guest), func(step string) { t.Log(step) })
	if err != nil {
		t.Fatal(err)
	}
	ours, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const newer = "release-20990101.0"
	for name, program := range map[string][]byte{
		"broken":  []byte("#!/bin/sh\necho runsc version " + newer),
		"working": bytes.ReplaceAll(ours, []byte(released.Format("release-20060102.0")), []byte(newer)),
	} {
		t.Run(name, func(t *testing.T) {
			_, dir := ownFolder(t)
			if err := os.Mkdir(filepath.Join(dir, "gvisor-bin"), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(dir, "runsc"), program, 0o755); err != nil {
				t.Fatal(err)
			}
			t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
			var log bytes.Buffer
			env := realEnv(t, guest)
			env.Log = slog.New(slog.NewTextHandler(&log, nil))
			d, err := gvisor.New(t.Context(), env)
			if err != nil {
				t.Fatal(err)
			}
			_, out := newRig(t, env, d).python(t, "print(6 * 7)", nil)
			if passedOver := strings.Contains(log.String(), "passed over"); out != "42\n" || passedOver != (name == "broken") || !strings.Contains(log.String(), dir) {
				t.Errorf("got %q, and the log says: %s", out, &log)
			}
		})
	}
}
