package vmpool

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cofferdam/internal/base/units"
	"cofferdam/internal/wire"
)

// packEnvironment packs files, by their paths, into a new file in the cache.
func packEnvironment(t testing.TB, files map[string][]byte) string {
	t.Helper()
	tree := t.TempDir()
	for name, content := range files {
		path := filepath.Join(tree, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o755)); err != nil {
			t.Fatal(err)
		}
	}
	_, folder := ownFolder(t)
	packed := filepath.Join(folder, "environment")
	pack := exec.CommandContext(t.Context(), "mkfs.erofs", "-x-1", "-Eforce-inode-extended,noinline_data", "--force-uid=1000", "--force-gid=1000", packed, tree)
	if out, err := pack.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if err := os.Chmod(packed, 0o444); err != nil {
		t.Fatal(err)
	}
	return packed
}

func (r *rig) testEnvironment(t *testing.T) {
	packed := packEnvironment(t, map[string][]byte{"js/left/index.js": []byte("as packed"), "js/tool": []byte("#!/bin/sh\necho ran\n")})
	before, _ := os.ReadFile(packed)
	with := func(req *Request) {
		req.Environment, req.Mounts = packed, []wire.Mount{{From: "js", To: "app/packages"}}
	}
	const want = "as packed ['left', 'tool'] ran changed\n"
	if report, out := r.python(t, script(t, "use_environment.py"), with); out != want || len(report.Result.Written) > 0 {
		t.Errorf("got %q and %+v", out, report)
	}

	// The next box has none until it asks, and then sees nothing of the first one's changes.
	l, err := r.Hold(t.Context(), job("suite", wire.Python, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer r.release(t, l)
	for _, step := range []struct {
		code, want string
		alter      func(*Request)
		err        error
	}{
		{"import glob; print(glob.glob('/run/environment/*') + glob.glob('/tmp/environments/*'))", "[]\n", func(*Request) {}, nil},
		{script(t, "use_environment.py"), want, with, nil},
		{"print('ran')", "", func(req *Request) { req.Environment = packed + "2" }, ErrOtherEnvironment},
		{"print(open('app/packages/left/index.js').read())", "changed\n", with, nil},
	} {
		var out bytes.Buffer
		req := job("suite", wire.Python, step.code)
		req.Timeout, req.Call.Stdout, req.Call.Stderr, req.Call.MaxOutput = patience, &out, &out, units.MiB
		step.alter(&req)
		if report, err := l.Do(t.Context(), req); !errors.Is(err, step.err) || !report.Alive || out.String() != step.want {
			t.Errorf("%.40q: got %+v, %v, after %q", step.code, report, err, &out)
		}
	}
	if after, err := os.ReadFile(packed); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the file has changed: %v", err)
	}
}
