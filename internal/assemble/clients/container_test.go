package clients

import (
	"slices"
	"strings"
	"testing"
)

func started(t *testing.T, c Container) (run, serve []string) {
	t.Helper()
	c.Image, c.Volume = "IMAGE", "keys"
	launch, err := c.Start(Launch{Args: []string{"serve"}, Env: map[string]string{"NAME": "private"}})
	if err != nil || launch.Command != c.Engine || launch.Env["NAME"] != "private" ||
		!slices.Contains(launch.Args, "--env=NAME") || strings.Contains(strings.Join(launch.Args, " "), "private") {
		t.Fatalf("got %+v, %v", launch, err)
	}
	image := slices.Index(launch.Args, "IMAGE")
	return launch.Args[:image], launch.Args[image+2:]
}

func TestFoldersAreMountedAndGranted(t *testing.T) {
	for _, c := range []struct{ write, roots, mounts, serve []string }{
		{
			[]string{"/Users/me/app/"}, []string{`/Users/me/a, b: "é"`, "/Users/me/app", "/Users/me/app/docs"},
			[]string{
				"--mount=type=bind,source=/Users/me/app,target=/Users/me/app",
				`--mount=type=bind,"source=/Users/me/a, b: ""é""","target=/Users/me/a, b: ""é""",readonly`, "--env=HOME=/Users/me",
			},
			[]string{"--write=/Users/me/app", `--root=/Users/me/a, b: "é"`, "--root=/Users/me/app", "--root=/Users/me/app/docs"},
		},
		{
			[]string{`c:/Users/me/My App`}, []string{`C:\Users\me`, `\\wsl$\Ubuntu\home`},
			[]string{
				`--mount=type=bind,source=C:\Users\me\My App,target=/mnt/c/Users/me/My App`, `--mount=type=bind,source=C:\Users\me,target=/mnt/c/Users/me,readonly`,
				`--mount=type=bind,source=\\wsl.localhost\Ubuntu\home,target=/mnt/wsl.localhost/ubuntu/home,readonly`, "--env=HOME=/mnt/c/Users/me",
			},
			[]string{
				"--windows-path=C:=/mnt/c", "--write=/mnt/c/Users/me/My App", "--root=/mnt/c/Users/me",
				`--windows-path=\\wsl.localhost\Ubuntu=/mnt/wsl.localhost/ubuntu`, "--root=/mnt/wsl.localhost/ubuntu/home",
			},
		},
	} {
		run, serve := started(t, Container{Engine: "docker", Write: c.write, Roots: c.roots})
		mounts := slices.DeleteFunc(run, func(arg string) bool {
			return !strings.HasPrefix(arg, "--mount") && !strings.HasPrefix(arg, "--env=HOME")
		})
		if !slices.Equal(mounts, c.mounts) || !slices.Equal(serve, c.serve) {
			t.Errorf("%q and %q give\n%q\n%q", c.write, c.roots, mounts, serve)
		}
	}
}

func TestAFolderThatCannotBeMountedIsRefused(t *testing.T) {
	for folder, want := range map[string]string{
		".": "not absolute", "~/app": "not absolute", `C:Usersme`: "not absolute", "/a/${HOME}": "${", "/a\nb": "line break",
		"/": "own files", "/usr": "own files", "/var/lib/cofferdam/issuer": "own files", "/tmp": "own files", "/Users/../etc/cofferdam": "own files",
		"/tmp/app": "", "/usr/local/src": "", "/var/folders/x": "", `D:\`: "",
	} {
		if _, err := (Container{Roots: []string{folder}}).Start(Launch{}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v; want %q", folder, err, want)
		}
	}
}

func TestOnlyADriverThatNeedsAPrivilegeGetsIt(t *testing.T) {
	for flag, c := range map[string]Container{
		"--security-opt=systempaths=unconfined": {Engine: "docker", Driver: "gvisor"},
		"--security-opt=unmask=/proc/*":         {Engine: "podman", Driver: "gvisor"},
		"--device=/dev/kvm":                     {Engine: "docker", Driver: "qemu"},
		"--userns=" + KeepID:                    {Engine: "podman", KeepID: true},
		"--security-opt=seccomp=/a.json":        {Engine: "docker", Seccomp: "/a.json"},
	} {
		with, _ := started(t, c)
		without, _ := started(t, Container{Engine: c.Engine})
		if !slices.Contains(with, flag) || slices.Contains(without, flag) || !slices.Contains(with, "--cap-drop=all") {
			t.Errorf("%s: %q, and by default %q", flag, with, without)
		}
	}
	if _, err := (Container{Driver: "firecracker"}).Start(Launch{}); err == nil {
		t.Error("a driver that the image lacks got a config")
	}
}
