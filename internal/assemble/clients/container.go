package clients

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/base/winpath"
)

// The folders of the server's OCI image that must be writable.
const (
	ContainerHome  = "/var/lib/cofferdam"
	containerCache = "/var/cache/cofferdam"
)

// KeepID makes the user of a rootless Podman the image's user, who can then change
// that person's files.
const KeepID = "keep-id:uid=10001,gid=10001"

// imageFolders are those that a mount must neither hide nor be among.
const imageFolders = "/bin /dev /etc /lib /lib64 /proc /run /sbin /sys /usr/bin /usr/lib /usr/libexec /usr/sbin /usr/share " + ContainerHome + " " + containerCache

// A Container is how to run the server's OCI image.
type Container struct {
	// Engine is docker or podman.
	Engine string
	Image  string
	// Volume holds the home, and with "-cache" added names the cache's.
	Volume string
	// Seccomp is the engine's path for deploy/seccomp.json. Without one there is only
	// the server's own filter, since the engines' do not let a box be made.
	Seccomp string
	// AppArmor names a profile that the engine's host has loaded.
	AppArmor string
	// KeepID runs the container with that user namespace.
	KeepID bool
	// Driver decides which privileges are asked for.
	Driver string
	// Roots and Write are absolute paths on the client's machine.
	Roots, Write []string
}

// Start returns what runs server, whose command is the image's own, in the container.
// The values of server's variables stay off the command line.
func (c Container) Start(server Launch) (Launch, error) {
	privileges, err := c.privileges()
	if err != nil {
		return Launch{}, err
	}
	write, err := locate(c.Write)
	if err != nil {
		return Launch{}, err
	}
	roots, err := locate(c.Roots)
	if err != nil {
		return Launch{}, err
	}
	// The engine's log would keep a copy of every result.
	run := slices.Concat([]string{"run", "--rm", "--interactive", "--pull=never", "--log-driver=none"}, privileges,
		[]string{"--volume=" + c.Volume + ":" + ContainerHome, "--volume=" + c.Volume + "-cache:" + containerCache})
	serve := slices.Clone(server.Args)
	all := slices.Concat(write, roots)
	for i, f := range all {
		writable := i < len(write)
		// A second mount would make part of a writable folder read-only, or be refused.
		if !slices.ContainsFunc(all[:i], func(o folder) bool { return o.target == f.target }) &&
			!slices.ContainsFunc(write, func(o folder) bool { return o.target != f.target && within(f.target, o.target) }) {
			run = append(run, f.mount(writable))
		}
		if f.volume != "" && !slices.Contains(serve, f.volume) {
			serve = append(serve, f.volume)
		}
		if writable {
			serve = append(serve, "--write="+f.target)
		} else {
			serve = append(serve, "--root="+f.target)
		}
	}
	if home := userHome(all); home != "" {
		run = append(run, "--env=HOME="+home)
	}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		run = append(run, "--env="+name)
	}
	return Launch{Command: c.Engine, Args: slices.Concat(run, []string{c.Image}, serve), Env: server.Env}, nil
}

// privileges are the least that each driver needs. Every box is made in a user
// namespace, whose mounts and sethostname a runtime's default seccomp and AppArmor
// profiles forbid. gvisor and process also mount a /proc, which fails if ours is masked.
func (c Container) privileges() ([]string, error) {
	flags := []string{
		"--cap-drop=all", "--read-only", "--tmpfs=/tmp", "--security-opt=no-new-privileges",
		"--security-opt=seccomp=" + cmp.Or(c.Seccomp, "unconfined"), "--security-opt=apparmor=" + cmp.Or(c.AppArmor, "unconfined"),
	}
	unmask := "--security-opt=systempaths=unconfined"
	if c.Engine == "podman" {
		// Podman's VM has SELinux, which would keep the container from the folders.
		flags, unmask = append(flags, "--security-opt=label=disable"), "--security-opt=unmask=/proc/*"
	}
	if c.KeepID {
		flags = append(flags, "--userns="+KeepID)
	}
	switch c.Driver {
	case "gvisor", "process":
		flags = append(flags, unmask)
	case "qemu":
		flags = append(flags, "--device=/dev/kvm")
	case "firecracker":
		return nil, fmt.Errorf("the image does not have the %s driver; use --driver gvisor, or leave the flag out", c.Driver)
	}
	return flags, nil
}

// A folder is one of the client's machine, and its place in the container.
type folder struct {
	source, target string
	// volume is the flag that tells the server of a Windows folder's drive or share.
	volume string
}

// locate keeps a folder's own path where Linux can, so that the paths which a
// model sends, and the links in the folder, need no translating.
func locate(sources []string) (folders []folder, _ error) {
	for _, source := range sources {
		f := folder{source: path.Clean(source), target: path.Clean(source)}
		if windows, ok := winpath.Parse(source); ok {
			// This is where WSL has a drive.
			top := winpath.Mount{Folder: winpath.Path{Volume: windows.Volume}, Dir: path.Join("/mnt", strings.ToLower(strings.NewReplacer(`\`, "/", ":", "").Replace(windows.Volume)))}
			f.source, f.volume = windows.String(), windowsFlag(top)
			f.target, _ = winpath.Mounts{top}.Find(windows)
		}
		switch {
		case !path.IsAbs(f.target):
			return nil, fmt.Errorf(`the folder %q is not absolute, and a container cannot tell where it is; write it as your machine does, like /Users/me/project or C:\Users\me\project`, source)
		case strings.ContainsAny(source, "\r\n") || strings.Contains(source, "${"):
			return nil, fmt.Errorf("the folder %q has a line break or ${ in its path, which a client or an engine would change; rename it", source)
		case f.target == "/tmp" || slices.ContainsFunc(strings.Fields(imageFolders), func(own string) bool { return within(own, f.target) || within(f.target, own) }):
			return nil, fmt.Errorf("the folder %q would take the place of the container's own files; name your project's folder", source)
		}
		folders = append(folders, f)
	}
	return folders, nil
}

// mount uses --mount, since --volume cannot take a colon and makes a folder that is missing.
func (f folder) mount(writable bool) string {
	fields := []string{"type=bind", "source=" + f.source, "target=" + f.target}
	if !writable {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder takes everything
	return "--mount=" + strings.TrimSuffix(line.String(), "\n")
}

var homeFolder = regexp.MustCompile(`^(/Users|/home|/mnt/[a-z]/(?i:users))/[^/]+`)

// userHome is what a model means by "~", as far as the folders tell.
func userHome(folders []folder) string {
	for _, f := range folders {
		if home := homeFolder.FindString(f.target); home != "" && path.Base(home) != "Shared" && path.Base(home) != "Public" {
			return home
		}
	}
	return ""
}

func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}
