//go:build linux && (amd64 || arm64)

package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"cofferdam/internal/assemble/clients"
)

func TestInitLearnsHowItsContainerWasRun(t *testing.T) {
	const (
		rootful  = "         0          0 4294967295\n"
		rootless = "         0        501          1\n         1     100000    1000000\n"
		keepID   = "         0          1      10001\n     10001          0          1\n     10002      10002      55535\n"
		named    = "/docker/volumes/my-keys/_data"
	)
	write := initCommand{Write: []string{"/Users/me/app"}}
	for _, c := range []struct {
		command           initCommand
		marker, home, ids string
		want              string
	}{
		{write, ".dockerenv", named, rootful, "docker localhost/cofferdam:dev my-keys false"},
		{write, "run/.containerenv", named, rootful, "podman localhost/cofferdam:dev my-keys false"},
		{write, "run/.containerenv", named, keepID, "podman localhost/cofferdam:dev my-keys true"},
		{write, "run/.containerenv", named, rootless, "--userns keep-id:uid=10001,gid=10001 -v my-keys:"},
		{initCommand{}, "run/.containerenv", named, rootless, "podman localhost/cofferdam:dev my-keys false"},
		{write, ".dockerenv", "/volumes/" + strings.Repeat("a1", 32) + "/_data", rootful, "not a named volume"},
		{write, ".dockerenv", "/Users/me/keys", rootful, "not a named volume"},
		{write, "other", named, rootful, "add --via docker"},
		{initCommand{Via: "docker=r.example/c:1"}, "other", named, rootful, "docker r.example/c:1 my-keys"},
		{initCommand{Via: "docker=--privileged"}, "other", named, rootful, "is unknown"},
		{initCommand{Seccomp: "seccomp.json"}, ".dockerenv", named, rootful, "absolute path"},
		{initCommand{Seccomp: `C:\seccomp.json`}, ".dockerenv", named, rootful, "docker localhost"},
	} {
		host := fstest.MapFS{
			"usr/libexec/cofferdam-entrypoint": {}, c.marker: {}, "proc/self/uid_map": {Data: []byte(c.ids)},
			"proc/self/mountinfo": {Data: []byte("1 0 0:9 / / rw - overlay overlay rw\n2 1 254:1 " + c.home + " /var/lib/cofferdam rw - ext4 /dev/vda1 rw\n")},
		}
		engine, image, err := c.command.via(host)
		got := fmt.Sprint(err)
		if err == nil {
			container, err := c.command.container(host, engine, image)
			if got = fmt.Sprint(err); err == nil {
				got = fmt.Sprint(container.Engine, " ", container.Image, " ", container.Volume, " ", container.KeepID)
			}
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	// In someone's development container, the client is inside too.
	if kind, _, err := new(initCommand).via(fstest.MapFS{".dockerenv": {}}); kind != "" || err != nil {
		t.Errorf("another image is taken for %q, %v", kind, err)
	}
}

func TestInitNamesAnAppArmorProfileWhereOneIsNeeded(t *testing.T) {
	for _, c := range []struct{ named, restricted, want string }{
		{"", "0\n", "unconfined"}, {"", "1\n", "cofferdam-container"}, {"mine", "1\n", "mine"}, {"mine", "", "mine"},
	} {
		container, err := (&initCommand{AppArmor: c.named}).container(fstest.MapFS{
			"usr/libexec/cofferdam-entrypoint":                      {},
			"proc/sys/kernel/apparmor_restrict_unprivileged_userns": {Data: []byte(c.restricted)},
			"proc/self/mountinfo":                                   {Data: []byte("2 1 254:1 /volumes/keys/_data /var/lib/cofferdam rw\n")},
		}, "docker", "")
		launch, _ := container.Start(clients.Launch{})
		if err != nil || !slices.Contains(launch.Args, "--security-opt=apparmor="+c.want) {
			t.Errorf("%+v: got %v, %v", c, launch.Args, err)
		}
	}
}
