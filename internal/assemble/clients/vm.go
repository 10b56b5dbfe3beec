package clients

import (
	"maps"
	"slices"
	"strings"

	"cofferdam/internal/base/winpath"
)

// Lima returns what runs server in a Lima instance. Its variables must hold no
// secret: Lima has no way to pass one but on a command line, since even
// --preserve-env puts the values on that of ssh.
func Lima(instance string, server Launch) Launch {
	// Without --workdir, the shell complains of a folder that the VM lacks.
	args := []string{"shell", "--workdir=/", instance, "env"}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		args = append(args, name+"="+server.Env[name])
	}
	return Launch{Command: "limactl", Args: slices.Concat(args, []string{server.Command}, server.Args), Env: map[string]string{}}
}

// WSL returns what runs server in a WSL distribution that has these Windows folders.
func WSL(distribution, user string, mounts winpath.Mounts, server Launch) Launch {
	// With --exec no shell reads the arguments.
	args := slices.Concat([]string{"--distribution", distribution, "--user", user, "--exec", server.Command}, server.Args)
	for _, mount := range mounts {
		args = append(args, windowsFlag(mount))
	}
	env := map[string]string{"WSLENV": strings.Join(slices.Sorted(maps.Keys(server.Env)), ":")}
	maps.Copy(env, server.Env)
	return Launch{Command: "wsl.exe", Args: args, Env: env}
}

func windowsFlag(mount winpath.Mount) string { return "--windows-path=" + mount.String() }
