package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestPaths(t *testing.T) {
	const canary = "canary-7f3a"
	top := folderWith(t, map[string]string{
		"root/notes.txt": "hello\n", "root/link": "-> notes.txt", "root/both": "first", "second/both": "second",
		"root/Shot 9.41\u202fAM.txt": "screen", "root/.env.example": "KEY=", "root/allowed.pem": "certificate",
		"root/.env": canary, "root/innocent": "-> .env", "root/.AWS/credentials": canary, "root/pay.sqlite": canary,
		"root-private/secret": canary, "root/out": "-> ../root-private/secret", "root/home/keep": "",
	})
	root := filepath.Join(top, "root")
	home := &harness.Home{Dir: filepath.Join(root, "home")}
	token := home.Token(t)
	must(t, os.WriteFile(filepath.Join(root, "pass"), []byte(token), 0o600))
	must(t, unix.Mkfifo(filepath.Join(root, "pipe"), 0o600))
	must(t, os.Symlink(filepath.Join(root, "notes.txt"), filepath.Join(root, "absolute")))
	cache, err := os.UserCacheDir()
	must(t, err)
	server := harness.Stdio(t, harness.Options{
		Home: home, Token: token, Config: "version = 1\n[files]\ndeny = ['*.sqlite']\nallow = ['allowed.pem']\n",
		Args: []string{root, filepath.Join(top, "gone"), filepath.Join(top, "second")},
		Env:  []string{"HOME=" + top, "XDG_CACHE_HOME=" + cache, "COFFERDAM_TOKEN_FILE=" + filepath.Join(root, "pass")},
	})
	client := server.Connect(t)
	read := func(t *testing.T, path string) harness.Result {
		t.Helper()
		return client.Call(t, "read_file", harness.Args{"path": path})
	}

	t.Run("a missing root is a warning", func(t *testing.T) {
		server.WaitLog(t, filepath.Join(top, "gone"))
	})
	t.Run("ways to name a file", func(t *testing.T) {
		for path, want := range map[string]string{
			"notes.txt": "hello", "file://" + root + "/notes.txt": "hello", "~/root/link": "hello", root + "/absolute": "hello",
			"Shot 9.41 AM.txt": "screen", ".env.example": "KEY=", "allowed.pem": "certificate",
		} {
			if got := read(t, path).Want(t, tools.OK).Content(); got != want+"\n" {
				t.Errorf("%s holds %q", path, got)
			}
		}
	})
	t.Run("errors say what may have been meant", func(t *testing.T) {
		read(t, "both").Want(t, tools.Invalid, root+"/both", top+"/second/both")
		read(t, "Notes.md").Want(t, tools.Failed, root+"/notes.txt")
	})
	t.Run("denials", func(t *testing.T) {
		// A hard link to a file that the server made after it started.
		logs, _ := filepath.Glob(filepath.Join(home.Dir, "audit", "*.jsonl"))
		if len(logs) == 0 {
			t.Fatal("there is no audit log")
		}
		must(t, os.Link(logs[0], filepath.Join(root, "hard")))
		for rule, paths := range map[string][]string{
			"outside-roots": {top + "/root-private/secret", root + "/../root-private/secret", "out", "/proc/self/environ"},
			"deny-list":     {".env", ".ENV", "innocent", ".AWS/credentials", "pay.sqlite"},
			"server-files":  {"home", "home/cofferdam.toml", "home/no-such-file", "hard", "pass"},
			"special-file":  {"pipe"},
		} {
			for _, path := range paths {
				for _, r := range []harness.Result{read(t, path), client.Call(t, "run_code", harness.Args{"code": "1", "files": []string{path}})} {
					r.Want(t, tools.Denied, rule)
					record := home.Record(t, r.Meta.CallID)
					if strings.Contains(r.Text, canary) || r.Meta.Isolation != "" || record.Rule != rule || len(record.FilesRead) > 0 {
						t.Errorf("%s: %s\n%+v", path, r.Text, record)
					}
				}
			}
		}
	})
	t.Run("a denial does not tell whether the path exists", func(t *testing.T) {
		for _, path := range []string{top + "/root-private/secret", root + "/out", root + "/.env", root + "/innocent"} {
			there := read(t, path).Text
			must(t, os.Rename(top+"/root-private/secret", top+"/1"))
			must(t, os.Rename(root+"/.env", top+"/2"))
			if gone := read(t, path).Text; gone != there {
				t.Errorf("with the file:\n%s\nwithout:\n%s", there, gone)
			}
			must(t, os.Rename(top+"/1", top+"/root-private/secret"))
			must(t, os.Rename(top+"/2", root+"/.env"))
		}
	})
	t.Run("a listing hides what is denied", func(t *testing.T) {
		var names []string
		for line := range strings.Lines(read(t, root).Want(t, tools.OK).Content()) {
			name, _, _ := strings.Cut(line, "\t")
			names = append(names, name)
		}
		want := []string{".env.example", "Shot 9.41\u202fAM.txt", "absolute", "allowed.pem", "both", "link", "notes.txt", "pipe"}
		if !slices.Equal(names, want) {
			t.Errorf("listed %q, want %q", names, want)
		}
	})
}

func TestClientRootsOnlyNarrow(t *testing.T) {
	top := folderWith(t, map[string]string{"root/sub/in": "inside", "root/beside": "beside", "outside/far": "far"})
	server := harness.HTTP(t, harness.Options{Args: []string{top + "/root"}})
	narrow := server.Connect(t, harness.Roots("file://"+top+"/root/sub", "file://"+top+"/outside"))
	narrow.Call(t, "read_file", harness.Args{"path": "in"}).Want(t, tools.OK, "inside")
	narrow.Call(t, "read_file", harness.Args{"path": top + "/root/beside"}).Want(t, tools.Denied, "the client")
	narrow.Call(t, "read_file", harness.Args{"path": top + "/outside/far"}).Want(t, tools.Denied)

	wide := server.Connect(t, harness.Roots("file://"+top))
	wide.Call(t, "read_file", harness.Args{"path": top + "/root/beside"}).Want(t, tools.OK, "beside")
	wide.Call(t, "read_file", harness.Args{"path": top + "/outside/far"}).Want(t, tools.Denied)
}

func TestFilesInAndOut(t *testing.T) {
	t.Parallel()
	root := folderWith(t, map[string]string{
		"sales.csv":    "region,amount\nNorth,10\nSouth,5\nNorth,7\n",
		"data/a/1.txt": "one", "data/2.txt": "two", "data/.env": "hidden", "data/broken": "-> gone", "other/3.txt": "three", "other/4.txt": "four",
		"out/earlier.txt": "earlier",
	})
	results := filepath.Join(t.TempDir(), "results")
	server := harness.Stdio(t, harness.Options{Args: []string{"--output-dir", results, root}})
	client := server.Connect(t)
	run := func(t *testing.T, code string, files ...string) harness.Result {
		t.Helper()
		return client.Call(t, "run_code", harness.Args{"code": code, "files": files, "timeout_seconds": 240})
	}
	folderOf := func(t *testing.T, r harness.Result) string {
		t.Helper()
		folders, _ := filepath.Glob(filepath.Join(results, "*"+r.Meta.CallID))
		if len(folders) != 1 || !strings.Contains(r.Text, folders[0]) {
			t.Fatalf("the call's folders are %q:\n%s", folders, r.Text)
		}
		return folders[0]
	}

	t.Run("load, group, plot and write a workbook in one call", func(t *testing.T) {
		r := run(t, `
import matplotlib.pyplot as plt, pandas as pd
totals = pd.read_csv("sales.csv").groupby("region").amount.sum()
totals.plot.bar()
plt.show()
totals.to_excel("out/totals.xlsx")
totals.to_dict()`, "sales.csv").Want(t, tools.OK, "{'North': 17, 'South': 5}", "out/totals.xlsx")
		if len(r.Images) != 1 {
			t.Fatalf("%d pictures came back", len(r.Images))
		}
		_, err := png.Decode(bytes.NewReader(r.Images[0].Data))
		must(t, err)

		book, err := zip.OpenReader(filepath.Join(folderOf(t, r), "totals.xlsx"))
		must(t, err)
		defer book.Close()
		sheet, err := book.Open("xl/worksheets/sheet1.xml")
		must(t, err)
		if cells, err := io.ReadAll(sheet); err != nil || !bytes.Contains(cells, []byte("<v>17</v>")) {
			t.Errorf("the sheet holds %s, %v", cells, err)
		}
		if read := server.Home.Record(t, r.Meta.CallID).FilesRead; !slices.Equal(read, []string{root + "/sales.csv"}) {
			t.Errorf("on record as read: %q", read)
		}
	})

	t.Run("inputs are copies, at their paths, and nothing else comes", func(t *testing.T) {
		r := run(t, `
import os
print(sorted(os.path.join(d, f)[2:] for d, _, fs in os.walk(".") for f in fs), open("data/a/1.txt").read())
open("data/2.txt", "a").write("more")
os.rename("other/3.txt", "moved.txt")`, "data", root+"/other/3.txt", "sales.csv")
		r.Want(t, tools.OK, "denied", "changed\tdata/2.txt\nadded\tmoved.txt\nremoved\tother/3.txt\n",
			"['data/2.txt', 'data/a/1.txt', 'data/broken', 'other/3.txt', 'sales.csv'] one\n")
		if content, err := os.ReadFile(root + "/data/2.txt"); r.Meta.Changes != 3 || string(content) != "two" || strings.Contains(r.Text, ".env") {
			t.Errorf("%d changes, and the host has %q, %v:\n%s", r.Meta.Changes, content, err, r.Text)
		}
		run(t, `import os; os.listdir(".")`).Want(t, tools.OK, "['out']")
	})

	t.Run("only new regular files are saved, under safe names", func(t *testing.T) {
		r := run(t, `
import os
os.makedirs("out/sub")
for name in "run.sh", ".envrc", "sub/$(x)\n.txt":
    open("out/" + name, "w").write("made")
os.chmod("out/run.sh", 0o4755)
os.symlink("/etc/passwd", "out/link")
os.symlink("/etc", "out/etc")
os.mkfifo("out/pipe")`, ".").Want(t, tools.OK)
		folder := folderOf(t, r)
		var saved []string
		must(t, filepath.Walk(folder, func(path string, info os.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				saved = append(saved, fmt.Sprintf("%s %d %o", path[len(folder)+1:], info.Size(), info.Mode()&^0o640))
			}
			return err
		}))
		if want := []string{"_envrc 4 0", "run.sh 4 0", "sub/_(x)_.txt 4 0"}; !slices.Equal(saved, want) {
			t.Errorf("saved (name, size, extra mode bits) %q, want %q", saved, want)
		}
	})

	t.Run("256 MiB of input take neither memory nor disk from the code", func(t *testing.T) {
		big, err := os.Create(filepath.Join(root, "big.bin"))
		must(t, err)
		defer big.Close()
		// The end of each mebibyte holds its number, so every part must arrive in its place.
		const mebibytes = 256
		for i := range int64(mebibytes) {
			_, err := big.WriteAt(fmt.Appendf(nil, "%4d", i), (i+1)<<20-4)
			must(t, err)
		}
		run(t, `
import os
big = os.open("big.bin", os.O_RDONLY)
size = os.fstat(big).st_size
print(size, all(int(os.pread(big, 4, (i + 1 << 20) - 4)) == i for i in range(size >> 20)))
room = os.statvfs(".")
print("room:", room.f_bavail * room.f_frsize > 200 << 20, len(b"x" * (300 << 20)) >> 20)`,
			"big.bin").Want(t, tools.OK, fmt.Sprintf("%d True", mebibytes<<20), "room: True 300")
		must(t, big.Truncate(2<<30))
		run(t, "1", "big.bin").Want(t, tools.Limit, "1.2 GiB", "limits.disk")
	})
}
