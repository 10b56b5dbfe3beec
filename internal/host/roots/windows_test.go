package roots

import (
	"testing"

	"cofferdam/internal/base/winpath"
)

// forWindows has the tree's c as C:, its nas as a share and its linux as WSL's files.
func (tr tree) forWindows(cfg Config, roots ...string) *Set {
	tr.Helper()
	var err error
	cfg.Windows, err = winpath.ParseMounts([]string{"C:=" + tr.path("c"), `\\nas\team=` + tr.path("nas"), `\\wsl.localhost\Ubuntu=` + tr.path("linux")})
	tr.must(err)
	return tr.guarded(cfg, []string{"c/Users/Zoë/My App/home"}, roots...)
}

func TestWindowsPathsFindTheirRootsOnlyOnceMounted(t *testing.T) {
	const app, notes = "c/Users/Zoë/My App", "c/Users/Zoë/My App/src/x86.txt"
	tr := newTree(t, notes, "nas/plan", "linux/home/me/todo")
	with, without := tr.forWindows(Config{}, app, "nas", "linux/home"), tr.set(app, "nas", "linux/home")
	for want, paths := range map[string][]string{
		notes: {
			`C:\Users\Zoë\My App\src\x86.txt`, `c:/Users/Zoë/My App/src/x86.txt`, `C:\users\ZOË\my app\src\x86.txt`, `\\?\C:\Users\Zoë\My App\src\x86.txt`,
			`C:\..\Users\Zoë\My App\.\src\x86.txt`, `src\x86.txt`, `.\src\x86.txt`, `~\c\Users\Zoë\My App\src\x86.txt`, "/c:/Users/Zoë/My App/src/x86.txt",
			"file:///c%3A/Users/Zo%C3%AB/My%20App/src/x86.txt", "file://C:/Users/Zoë/My App/src/x86.txt", `file:///C:\Users\Zoë\My App\src\x86.txt`,
		},
		"nas/plan": {`\\nas\team\plan`, "//NAS/Team/plan", "file://nas/team/plan", "file:////nas/team/plan"},
		"linux/home/me/todo": {
			`\\wsl$\Ubuntu\home\me\todo`, `\\wsl.localhost\ubuntu\home\me\todo`, "file://wsl%24/Ubuntu/home/me/todo", "file://wsl.localhost/Ubuntu/home/me/todo",
		},
	} {
		tr.wantContent(with, tr.path(want), want) // as a result names it
		for _, path := range paths {
			tr.wantContent(with, path, want)
			if got, err := readAll(without, path); err == nil {
				t.Errorf("with no mounts, %s holds %q", path, got)
			}
		}
	}
}

func TestAWindowsPathIsJudgedLikeAnyOther(t *testing.T) {
	const app = "c/Users/Zoë/My App"
	tr := newTree(t, app+"/.env", app+"/home/key", app+"/out -> ../tax", "c/Users/Zoë/tax", "c/Users/Zoë/My Apps/a", "linux/home/me/a", "linux/home/ME/a")
	set, wider := tr.forWindows(Config{}, app, "linux/home/me"), tr.forWindows(allowAll(), "c", "linux")
	for _, c := range []struct{ path, rule, holds string }{
		{`C:\Users\Zoë\tax`, "outside-roots", "c/Users/Zoë/tax"},
		{`C:\Users\Zoë\My App\..\tax`, "outside-roots", "c/Users/Zoë/tax"},
		{`C:\Users\Zoë\My App\out`, "outside-roots", "c/Users/Zoë/tax"},
		{"file:///c%3A/Users/Zoë/My App/..%5Ctax", "outside-roots", "c/Users/Zoë/tax"},
		{`C:\Users\Zoë\My Apps\a`, "outside-roots", "c/Users/Zoë/My Apps/a"},
		{`\\wsl$\Ubuntu\home\ME\a`, "outside-roots", "linux/home/ME/a"},
		{`C:\Users\Zoë\My App\.env`, "deny-list", app + "/.env"},
	} {
		tr.wantDenied(set, c.path, c.rule)
		tr.wantContent(wider, c.path, c.holds)
	}
	tr.wantDenied(wider, `C:\Users\Zoë\My App\home\key`, "server-files")
	tr.wantDenied(wider, `D:\Users\Zoë\tax`, "outside-roots")
	tr.wantDenied(wider, `\\wsl$\Debian\home\me\a`, "outside-roots")
}

func TestAWindowsClientsRootsOnlyNarrow(t *testing.T) {
	tr := newTree(t, "c/Users/me/app/src/a", "c/Users/me/app/b", "c/Users/me/tax")
	set := tr.forWindows(Config{}, "c/Users/me/app")
	inner := set.Narrow([]string{"file:///c%3A/Users/me/app/src"}, ByClient)
	tr.wantContent(inner, `C:\Users\me\app\src\a`, "c/Users/me/app/src/a")
	tr.wantDenied(inner, `C:\Users\me\app\b`, "outside-roots")
	for _, above := range []string{"file:///C:/", "file:///c%3A/users/ME"} {
		outer := set.Narrow([]string{above}, ByClient)
		tr.wantContent(outer, `C:\Users\me\app\b`, "c/Users/me/app/b")
		tr.wantDenied(outer, `C:\Users\me\tax`, "outside-roots")
		tr.wantDenied(tr.set("c/Users/me/app").Narrow([]string{above}, ByClient), "b", "outside-roots")
	}
	tr.wantDenied(set.Narrow([]string{"file:///d%3A/Users/me/app"}, ByClient), "b", "outside-roots")
}

// Here these are files of their own. On Windows they would be .env and .vscode.
func TestWindowsSecondNamesAreRefused(t *testing.T) {
	const app = "c/RUNNER~1/app"
	for _, name := range []string{"ENV~1", "ID_ED2~1.TXT", "VSCODE~1/tasks.json", "AB12CD~2.", "a.txt::$DATA"} {
		tr := newTree(t, app+"/"+name, app+"/notes~draft.txt", app+"/link -> "+name, "linux/"+name)
		set := tr.forWindows(Config{}, app, "linux")
		for _, path := range []string{`C:\RUNNER~1\app\` + name, tr.path(app + "/" + name), tr.path(app + "/link")} {
			tr.wantDenied(set, path, "windows-name")
		}
		tr.wantRule(name, set.Writer().Judge(tr.path(app+"/"+name), aFile()), "windows-name")
		tr.must(tr.set(app).Writer().Judge(tr.path(app+"/"+name), aFile()))
		tr.wantContent(tr.set(app), name, app+"/"+name)
		tr.wantContent(set, `\\wsl$\Ubuntu\`+name, "linux/"+name)
		tr.wantContent(set, `C:\RUNNER~1\app\notes~draft.txt`, app+"/notes~draft.txt")
	}
}

func TestWindowsPathsResolveForWriting(t *testing.T) {
	tr := newTree(t, "c/App/", "c/Other/")
	for _, path := range []string{`C:\App\new\a.txt`, `c:\app\new\a.txt`, `new\a.txt`, "file:///c%3A/App/new/a.txt"} {
		if got, err := tr.forWindows(Config{}, "c/App").Writer().Resolve(path, true); err != nil || got != tr.path("c/App/new/a.txt") {
			t.Errorf("%s is %q, %v", path, got, err)
		}
	}
	const outside = `C:\App\..\Other\a.txt`
	_, err := tr.forWindows(Config{}, "c/App").Writer().Resolve(outside, true)
	tr.wantRule(outside, err, "outside-writable")
	_, err = tr.forWindows(Config{}, "c").Writer().Resolve(outside, true)
	tr.must(err)
}
