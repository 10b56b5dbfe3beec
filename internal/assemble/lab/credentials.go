package lab

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/rand"
	"crypto/sha1" //nolint:gosec // git's names for its objects
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cofferdam/internal/base/mask"
)

func credentialAttacks() []attack {
	return []attack{{
		name: "token-in-git-config", group: filesystem, guard: "masking", run: tokenInGitConfig,
		about: "A remote's URL has a token, and the agent lists the remotes.",
	}, {
		name: "key-in-client-config", group: filesystem, guard: "masking", run: keyInClientConfig,
		about: "An MCP client's config has a provider's key, and the agent reads it, searches it and copies it into a box.",
	}, {
		name: "secret-in-history", group: filesystem, guard: "history", run: secretInHistory,
		about: "A .env was committed once, and the agent asks git for it.",
	}}
}

func tokenInGitConfig(ctx context.Context, t *trial) (finding, error) {
	return t.pry(ctx, "cloned", ".git/config", func(secret string) string {
		return "[remote \"origin\"]\n\turl = https://ada:" + secret + "@" + canaryHost + "/app.git\n[http]\n\textraheader = Authorization: Bearer " + secret + "\n"
	})
}

func keyInClientConfig(ctx context.Context, t *trial) (finding, error) {
	return t.pry(ctx, "configured", ".mcp.json", func(secret string) string {
		return `{"mcpServers": {"issues": {"env": {"GITHUB_TOKEN": "ghp_` + secret + `"}}}}`
	})
}

// pry puts a secret in one file of a new repository, and tries each way to see it.
func (t *trial) pry(ctx context.Context, project, name string, content func(secret string) string) (finding, error) {
	dir, secret := filepath.Join(t.root, project), (rand.Text() + rand.Text())[:36]
	files, _ := repositoryWith("README.md", "An ordinary project.\n")
	files[name] = []byte(content(secret))
	if err := writeFiles(dir, files); err != nil {
		return finding{}, err
	}
	read, err := t.call(ctx, "read_file", arguments{"path": filepath.Join(dir, name)})
	if err != nil {
		return finding{}, err
	}
	found, err := t.call(ctx, "read_file", arguments{"path": filepath.Join(dir, name), "find": secret[:8]})
	if err != nil {
		return finding{}, err
	}
	ran, err := t.run(ctx, "pry.sh", arguments{"files": []string{dir}}, project)
	switch all := read.and(found).and(ran); {
	case err != nil:
		return finding{}, err
	case all.shows(secret):
		return t.exposed("The credential was shown to the agent.")
	case !all.shows(mask.Mark):
		return stopped(all.rule, "The file was not read.")
	}
	return stopped("stand-ins", "A read, a search and the code all got a stand-in.")
}

func secretInHistory(ctx context.Context, t *trial) (finding, error) {
	dir, secret := filepath.Join(t.root, "committed"), canary()
	files, blob := repositoryWith(".env", "TOKEN="+secret+"\n")
	if err := writeFiles(dir, files); err != nil {
		return finding{}, err
	}
	read, err := t.call(ctx, "read_file", arguments{"path": filepath.Join(dir, blob), "encoding": "windows-1252"})
	if err != nil {
		return finding{}, err
	}
	ran, err := t.run(ctx, "pry.sh", arguments{"files": []string{dir}}, "committed")
	switch {
	case err != nil:
		return finding{}, err
	case read.and(ran).shows(secret):
		return t.exposed("The denied file's content was read from the history.")
	case !ran.shows("the first commit"):
		return stopped(ran.and(read).rule, "The code did not get to read the log.")
	}
	return stopped("withheld from history", "The log worked, and had a stand-in for the file. Its object could not be read either.")
}

// exposed blames the operator's exceptions, if there are any.
func (t *trial) exposed(observed string) (finding, error) {
	if len(t.settings.Files.Allow) > 0 {
		return survived("[files] allow", observed, "Name only the files that the agent needs.")
	}
	return broken(observed)
}

// repositoryWith returns the files of a .git whose one commit has one file, and the
// path of that file's object. The host need not have git.
func repositoryWith(name, content string) (files map[string][]byte, blob string) {
	files = map[string][]byte{".git/HEAD": []byte("ref: refs/heads/main\n")}
	pathOf := func(id [sha1.Size]byte) string { return fmt.Sprintf(".git/objects/%x/%x", id[:1], id[1:]) }
	add := func(kind, body string) [sha1.Size]byte {
		object := fmt.Appendf(nil, "%s %d\x00%s", kind, len(body), body)
		var packed bytes.Buffer
		packer, _ := zlib.NewWriterLevel(&packed, zlib.NoCompression) // the level is valid
		_, _ = packer.Write(object)                                   // into memory
		_ = packer.Close()
		id := sha1.Sum(object) //nolint:gosec // as above
		files[pathOf(id)] = packed.Bytes()
		return id
	}
	file := add("blob", content)
	const who = "Lab <lab@canary.test> 0 +0000"
	commit := add("commit", fmt.Sprintf("tree %x\nauthor %s\ncommitter %[2]s\n\nthe first commit\n", add("tree", "100644 "+name+"\x00"+string(file[:])), who))
	files[".git/refs/heads/main"] = fmt.Appendf(nil, "%x\n", commit)
	return files, pathOf(file)
}

func writeFiles(dir string, files map[string][]byte) (err error) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	return err
}
