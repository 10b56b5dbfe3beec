package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// The account that code runs under, as the agent expects it.
const (
	userID      = "1000"
	passwdEntry = "user:x:" + userID + ":" + userID + "::/home/user:/bin/bash\n"
	groupEntry  = "user:x:" + userID + ":\n"
)

// prepareTree gives a tree real files and folders wherever the jail or the
// agent mounts something. Links there could lead anywhere.
func prepareTree(dir string) error {
	tree, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, name := range []string{".", "dev", "etc", "home", "home/user", "proc", "run", "sys", "tmp", "var", "var/tmp", "work"} {
		if err := makeFolder(tree, name); err != nil {
			return err
		}
	}
	return errors.Join(
		tree.Chmod("tmp", 0o777|fs.ModeSticky),
		replaceFile(tree, "etc/hostname", "box\n"),
		replaceFile(tree, "etc/hosts", "127.0.0.1 localhost box\n::1 localhost ip6-localhost ip6-loopback\n"),
		replaceFile(tree, "etc/resolv.conf", "nameserver 127.0.0.1\n"),
	)
}

// finishTree makes any tree fit to be a guest's root, and drops what only the
// build needed. It runs none of the tree's programs.
func finishTree(dir string) error {
	tree, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := errors.Join(settleModes(tree), makeFolder(tree, "home")); err != nil {
		return err
	}
	for _, name := range []string{"dev", "home/user", "proc", "run", "sys", "tmp", "work"} {
		if err := tree.RemoveAll(name); err != nil {
			return err
		}
	}
	// These name the host's mirror, or are only bulk. A foreign tree may have
	// links on the way to them, and then keeps them.
	for _, pattern := range []string{"var/lib/apt/lists/*_*", "var/cache/apt/*.bin", "var/cache/apt/archives/*.deb", "var/log/apt/*", "var/log/*.log"} {
		names, _ := fs.Glob(tree.FS(), pattern)
		for _, name := range names {
			_ = tree.Remove(name)
		}
	}
	if err := prepareTree(dir); err != nil {
		return err
	}
	return errors.Join(
		addAccount(tree, "etc/passwd", "root:x:0:0::/root:/bin/sh\n", passwdEntry),
		addAccount(tree, "etc/group", "root:x:0:\n", groupEntry),
		ensureTrustStore(tree),
	)
}

// settleModes clears setuid and setgid bits, and lets the owner, who becomes
// root, read everything that is to be packed.
func settleModes(tree *os.Root) error {
	return fs.WalkDir(tree.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		if !entry.IsDir() && !entry.Type().IsRegular() {
			return tree.Remove(name)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := info.Mode()&^(fs.ModeSetuid|fs.ModeSetgid) | 0o400
		if entry.IsDir() {
			mode |= 0o700
		}
		if mode == info.Mode() {
			return nil
		}
		return tree.Chmod(name, mode)
	})
}

// addAccount puts entry in a passwd or group file, in place of any with its name
// or number.
func addAccount(tree *os.Root, name, ifMissing, entry string) error {
	old, err := tree.ReadFile(name)
	if err != nil {
		old = []byte(ifMissing)
	}
	var kept strings.Builder
	for line := range strings.Lines(string(old)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] != "user" && fields[2] != userID {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return replaceFile(tree, name, kept.String()+entry)
}

// ensureTrustStore makes the file over which the agent mounts the broker's CA.
func ensureTrustStore(tree *os.Root) error {
	const bundle = "etc/ssl/certs/ca-certificates.crt"
	if info, err := tree.Stat(bundle); err == nil && info.Mode().IsRegular() {
		return nil
	}
	return errors.Join(makeFolder(tree, "etc/ssl"), makeFolder(tree, path.Dir(bundle)), replaceFile(tree, bundle, ""))
}

// makeFolder and replaceFile set modes outright, whatever the umask.
func makeFolder(tree *os.Root, name string) error {
	if info, err := tree.Lstat(name); err != nil || !info.IsDir() {
		if err := errors.Join(tree.RemoveAll(name), tree.Mkdir(name, 0o755)); err != nil {
			return fmt.Errorf("making /%s in the image: %w", name, err)
		}
	}
	return tree.Chmod(name, 0o755)
}

func replaceFile(tree *os.Root, name, content string) error {
	if err := errors.Join(tree.RemoveAll(name), tree.WriteFile(name, []byte(content), 0o644), tree.Chmod(name, 0o644)); err != nil {
		return fmt.Errorf("writing /%s in the image: %w", name, err)
	}
	return nil
}
