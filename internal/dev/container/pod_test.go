//go:build cluster

package container

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/dev/valkeytest"
)

// A podSpec is the part of a pod that podman is told of.
type podSpec struct {
	HostUsers                  *bool
	SecurityContext            securityContext
	InitContainers, Containers []containerSpec
}

type containerSpec struct {
	Image         string
	Command, Args []string
	Env           []struct{ Name string }
	Resources     struct{ Limits map[string]string }
	VolumeMounts  []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	ReadinessProbe, LivenessProbe struct{ HTTPGet struct{ Path string } }
	SecurityContext               securityContext
}

type securityContext struct {
	RunAsUser, RunAsGroup           int
	AllowPrivilegeEscalation        *bool
	ReadOnlyRootFilesystem          bool
	Capabilities                    struct{ Add, Drop []string }
	SeccompProfile, AppArmorProfile struct{ Type string }
	ProcMount                       string
}

// firstID is the host's number for root in a pod with users of its own.
const firstID = 1_000_000

func (p podSpec) ownUsers() bool { return p.HostUsers != nil && !*p.HostUsers }

// run does what a kubelet would with one container. `podman kube play` would not
// do: it ignores hostUsers and procMount.
func (p podSpec) run(c containerSpec, volumes, variables map[string]string) *exec.Cmd {
	security := c.SecurityContext
	args := []string{"--network", "host", "--user", fmt.Sprintf("%d:%d", p.SecurityContext.RunAsUser, p.SecurityContext.RunAsGroup)}
	add := func(condition bool, flags ...string) {
		if condition {
			args = append(args, flags...)
		}
	}
	add(p.ownUsers(), "--uidmap", fmt.Sprintf("0:%d:65536", firstID))
	add(security.AllowPrivilegeEscalation != nil && !*security.AllowPrivilegeEscalation, "--security-opt", "no-new-privileges")
	add(security.ReadOnlyRootFilesystem, "--read-only", "--read-only-tmpfs=false")
	add(len(security.Capabilities.Drop) > 0, "--cap-drop", strings.Join(security.Capabilities.Drop, ","))
	add(len(security.Capabilities.Add) > 0, "--cap-add", strings.Join(security.Capabilities.Add, ","))
	add(cmp.Or(security.SeccompProfile.Type, p.SecurityContext.SeccompProfile.Type) == "Unconfined", "--security-opt", "seccomp=unconfined")
	add(security.AppArmorProfile.Type == "Unconfined", "--security-opt", "apparmor=unconfined")
	add(security.ProcMount == "Unmasked", "--security-opt", "unmask=ALL")
	add(len(c.Command) > 0, "--entrypoint", "")
	for _, mount := range c.VolumeMounts {
		args = append(args, "--volume", volumes[mount.Name]+":"+mount.MountPath+map[bool]string{true: ":ro"}[mount.ReadOnly])
	}
	command := slices.Concat(c.Command, c.Args)
	for _, variable := range c.Env {
		args = append(args, "--env", variable.Name+"="+variables[variable.Name])
		for i := range command {
			command[i] = strings.ReplaceAll(command[i], "$("+variable.Name+")", variables[variable.Name])
		}
	}
	return podmanRun(slices.Concat(args, []string{c.Image}, command)...)
}

// volume belongs to root and to the pod's fsGroup, as a kubelet leaves it.
func (p podSpec) volume(t *testing.T, files map[string]string) string {
	dir, offset := folder(t, files), 0
	if p.ownUsers() {
		offset = firstID
	}
	for name := range files {
		check(t, errors.Join(os.Chown(filepath.Join(dir, name), offset, offset+p.SecurityContext.RunAsGroup), os.Chmod(filepath.Join(dir, name), 0o440)))
	}
	check(t, errors.Join(os.Chown(dir, offset, offset+p.SecurityContext.RunAsGroup), os.Chmod(dir, 0o770|os.ModeSetgid)))
	return dir
}

const hostBinary = "../../../bin/cofferdam"

func testPod(t *testing.T, c cluster, driver string) {
	const base = "http://127.0.0.1:8765"
	page := startPage(t)
	operator := t.TempDir()
	token := output(t, exec.Command(hostBinary, "--home", operator, "token", "new"))
	keys, err := os.ReadFile(operator + "/issuer/keys.json")
	check(t, err)

	pod := c.install(t, driver, append(required(image(t)), "driver="+driver,
		`config=roots = ["/project"]`+"\npool = 1\n"+`allow_host = ["`+strings.TrimPrefix(page, "http://")+`"]`,
		"volumes[0].name=project", "volumes[0].configMap.name=project",
		"volumeMounts[0].name=project", "volumeMounts[0].mountPath=/project", "volumeMounts[0].readOnly=true")...)
	config := output(t, c.command("kubectl", "get", "configmap", driver+"-cofferdam", "--output", `jsonpath={.data.cofferdam\.toml}`))
	volumes := map[string]string{
		"config": pod.volume(t, map[string]string{"cofferdam.toml": config}), "keys": pod.volume(t, map[string]string{"keys.json": string(keys)}),
		"project": pod.volume(t, projectFiles()), "home": pod.volume(t, nil), "cache": pod.volume(t, nil), "tmp": pod.volume(t, nil),
	}
	variables := map[string]string{"POD_IP": "127.0.0.1", "COFFERDAM_STATE": valkeytest.Start(t).URL}
	answers := func(path string) bool {
		resp, err := http.Get(base + path)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}

	output(t, pod.run(pod.InitContainers[0], volumes, variables))
	server := pod.Containers[0]
	stop := daemon(t, pod.run(server, volumes, variables), func() bool { return answers(server.ReadinessProbe.HTTPGet.Path) })
	if !answers(server.LivenessProbe.HTTPGet.Path) {
		t.Error("the liveness probe fails")
	}
	useEachTool(t, connectHTTP(t, base+"/mcp", token), driver, page)
	check(t, stop())

	// The log has outlived the pod.
	output(t, exec.Command(hostBinary, "--home", volumes["home"], "audit", "verify"))
	if calls := output(t, exec.Command(hostBinary, "--home", volumes["home"], "audit", "--json", "--outcome", "ok")); strings.Count(calls, "\n") != 2 {
		t.Errorf("the log has:\n%s", calls)
	}
}
