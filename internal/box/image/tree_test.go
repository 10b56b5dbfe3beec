package image

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAnyTreeBecomesAGuestRoot(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	tree, outside := t.TempDir(), t.TempDir()
	root, err := os.OpenRoot(tree)
	must(t, err)
	defer root.Close()
	must(t, applyLayer(root, bytes.NewReader(tarOf(t,
		regular("usr/bin/su", "su"),
		entry{tar.Header{Name: "app/private", Mode: 0o700, Uid: 1000}, "app"},
		entry{tar.Header{Name: "etc/shadow", Mode: 0o600}, "shadow"},
		regular("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\nlast:x:5:5::/:/bin/false"),
		link(tar.TypeSymlink, "etc/resolv.conf", outside+"/resolv.conf"),
		link(tar.TypeSymlink, "home", outside),
		regular("work/left", "x"), regular("tmp/left", "x"), regular("var/lib/apt/lists/mirror.corp_InRelease", "x"),
	))))
	must(t, root.Chmod("usr/bin/su", 0o755|fs.ModeSetuid|fs.ModeSetgid))

	must(t, finishTree(tree))

	want := map[string]string{
		"usr/bin/su": "su", "app/private": "app", "etc/shadow": "shadow",
		"etc/passwd":      "root:x:0:0::/root:/bin/sh\nlast:x:5:5::/:/bin/false\n" + passwdEntry,
		"etc/group":       "root:x:0:\n" + groupEntry,
		"etc/hostname":    "box\n",
		"etc/hosts":       "127.0.0.1 localhost box\n::1 localhost ip6-localhost ip6-loopback\n",
		"etc/resolv.conf": "nameserver 127.0.0.1\n",

		"etc/ssl/certs/ca-certificates.crt": "",
	}
	if got := contents(t, tree); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	for name, want := range map[string]fs.FileMode{
		".": fs.ModeDir | 0o755, "usr/bin": fs.ModeDir | 0o755, "home/user": fs.ModeDir | 0o755, "tmp": fs.ModeDir | fs.ModeSticky | 0o777,
		"usr/bin/su": 0o755, "app/private": 0o705, "etc/shadow": 0o600, "etc/hosts": 0o644,
	} {
		info, err := os.Lstat(filepath.Join(tree, name))
		must(t, err)
		if info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
	if written, _ := os.ReadDir(outside); len(written) != 0 {
		t.Errorf("links were followed, to write %v", written)
	}
}
