package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestEveryToolTakesWindowsPaths(t *testing.T) {
	drive := writable(t.TempDir())
	drive.put(t, "Zoë/My App/src/a.txt", "one\n")
	drive.put(t, "Zoë/tax.txt", "private\n")
	const app = `C:\Zoë\My App`
	serve := func(flags ...string) *harness.Client {
		home := harness.NewHome(t)
		return harness.Stdio(t, harness.Options{
			Home: home, Token: home.Token(t, "--scope", "run_code,read_file,write_file"),
			Args: append(flags, "--compat", "filesystem", "--writes", "allow", "--write", string(drive)+"/Zoë/My App"),
		}).Connect(t, harness.Roots("file:///c%3A/Zo%C3%AB"))
	}
	unmapped := serve()
	unmapped.Call(t, "read_file", harness.Args{"path": app + `\src\a.txt`}).Want(t, tools.Invalid, "--windows-path")
	unmapped.Call(t, "read_file", harness.Args{"path": "src/a.txt"}).Want(t, tools.Denied)

	c := serve("--windows-path", "C:="+string(drive))
	if about := c.Tools(t)["read_file"].Description; !strings.Contains(about, `C:\ is `+string(drive)) {
		t.Errorf("the model is told only: %s", about)
	}
	c.Call(t, "read_file", harness.Args{"path": app + `\src\a.txt`}).Want(t, tools.OK, "one")
	c.Call(t, "read_file", harness.Args{"path": app + `\..\tax.txt`}).Want(t, tools.Denied, "outside-roots")
	c.Call(t, "read_multiple_files", harness.Args{"paths": []string{`src\a.txt`, "file:///c%3A/Zo%C3%AB/My%20App/src/a.txt"}}).Want(t, tools.OK, "Read 2 of 2")
	c.Call(t, "list_directory", harness.Args{"path": `c:/zoë/my app/`}).Want(t, tools.OK, "src")
	found := c.Call(t, "search_files", harness.Args{"path": app, "pattern": "**/a.txt"}).Want(t, tools.OK).Content()
	c.Call(t, "get_file_info", harness.Args{"path": strings.TrimSpace(found)}).Want(t, tools.OK, "size: 4")

	c.Call(t, "create_directory", harness.Args{"path": app + `\docs`}).Want(t, tools.OK)
	c.Call(t, "write_file", harness.Args{"path": app + `\docs\b.txt`, "content": "two\n"}).Want(t, tools.OK)
	c.Call(t, "edit_file", harness.Args{"path": `docs\b.txt`, "edits": []harness.Args{{"oldText": "two", "newText": "2"}}}).Want(t, tools.OK)
	c.Call(t, "move_file", harness.Args{"source": app + `\docs\b.txt`, "destination": app + `\src\b.txt`}).Want(t, tools.OK)
	drive.want(t, "Zoë/My App/src/b.txt", "2\n")
	c.Call(t, "write_file", harness.Args{"path": `C:\Zoë\tax.txt`, "content": "x"}).Want(t, tools.Denied, "outside-writable")

	ran := c.Call(t, "run_code", harness.Args{"language": "bash", "code": "cd src; echo new | tee a.txt b.txt c.txt", "files": []string{app + `\src`}}).Want(t, tools.OK)
	c.Call(t, "apply_changes", harness.Args{"call_id": ran.Meta.CallID, "paths": []string{app + `\src\a.txt`, `src\c.txt`}}).Want(t, tools.OK)
	for name, content := range map[string]string{"a.txt": "new\n", "b.txt": "2\n", "c.txt": "new\n"} {
		drive.want(t, "Zoë/My App/src/"+name, content)
	}
}

// The scripts in testdata/desktop stand in for Lima and WSL.
func TestInitGivesAConfigForAVM(t *testing.T) {
	standIns, err := filepath.Abs("testdata/desktop")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", standIns+":"+os.Getenv("PATH"))
	drive := writable(t.TempDir())
	drive.put(t, "My App/a.txt", "in the project\n")
	app := string(drive) + "/My App"
	initWith := func(t *testing.T, code int, env []string, args ...string) harness.Output {
		home := harness.NewHome(t)
		home.Env = append([]string{"DRIVE=" + string(drive)}, env...)
		if driver := os.Getenv("COFFERDAM_TEST_DRIVER"); driver != "" {
			args = append(args, "--driver", driver)
		}
		out := wantExit(t, home, code, append([]string{"init"}, args...))
		if token, _ := os.ReadFile(home.Dir + "/client.token"); code == 0 && strings.Contains(out.Stdout, strings.TrimSpace(string(token))) {
			t.Error("the token is in the config")
		}
		return out
	}
	reads := func(t *testing.T, config string, paths ...string) {
		c := connectAsPasted(t, config)
		defer c.Close()
		for _, path := range paths {
			wantCall(t, c, "read_file", harness.Args{"path": path}, "in the project")
		}
	}

	t.Run("lima", func(t *testing.T) {
		reads(t, initWith(t, 0, nil, "--via", "lima=work", app).Stdout, app+"/a.txt")
	})
	t.Run("wsl", func(t *testing.T) {
		config := initWith(t, 0, []string{"WSL_DISTRO_NAME=Ubuntu"}, "--via", "wsl", "--write", `d:\My App`).Stdout
		reads(t, config, `D:\My App\a.txt`, `\\wsl$\Ubuntu`+app+`\a.txt`)
	})
	for want, args := range map[string][]string{
		"limactl edit":          {"--via", "lima=work", "/Users/nobody/app"},
		"not look like WSL":     {"--via", "wsl"},
		`cannot place E:\app`:   {"--via", "wsl=Ubuntu", `E:\app`},
		"in Cofferdam's image":  {"--via", "docker"},
		"docker, podman, lima":  {"--via", "vagrant"},
		"only for a container":  {"--seccomp", "/seccomp.json"},
		"a folder is empty, as": {"--write", ""},
	} {
		if out := initWith(t, 1, []string{"WSL_DISTRO_NAME="}, args...); out.Stdout != "" || !strings.Contains(out.Stderr, want) {
			t.Errorf("%q printed %q and %q", args, out.Stdout, out.Stderr)
		}
	}
}
