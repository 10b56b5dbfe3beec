package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/seccomp"
)

// Where the build's folders appear inside the jail.
const (
	jailTree   = "/tmp/tree"
	jailInputs = "/run/build"
	jailOut    = "/run/out"
)

const jailPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A jail runs the steps of a build under bubblewrap, as the root of a user
// namespace with no capabilities. Root and ordinary users take the same path,
// and it needs neither subordinate IDs nor a setuid helper.
type jail struct {
	tree, inputs, out string
	env               []string
	// foreign says that the tree is not ours, and keeps its own apt sources.
	foreign  bool
	progress Progress
}

func newJail(ctx context.Context, work string, progress Progress) (*jail, error) {
	j := &jail{tree: filepath.Join(work, "tree"), inputs: filepath.Join(work, "inputs"), out: filepath.Join(work, "out"), progress: progress}
	recipe, err := fs.Sub(scripts, "recipe")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(j.tree, 0o755), os.CopyFS(j.inputs, recipe)); err != nil {
		return nil, err
	}
	files, env, err := hostSettings(ctx)
	if err != nil {
		return nil, err
	}
	if files["seccomp.bpf"], err = seccomp.Encode(seccomp.PretendRoot()); err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(j.inputs, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	j.env = append([]string{"PATH=" + jailPath, "HOME=/tmp", "LC_ALL=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"}, env...)
	if !arch.Native() {
		// The tree's programs then run through qemu-user, whose own choice is four times slower.
		j.env = append(j.env, "QEMU_CPU="+arch.Guest().EmulatedCPU)
	}
	return j, nil
}

// onHost runs one of the host's programs, with the tree at jailTree.
func (j *jail) onHost(ctx context.Context, step string, command ...string) error {
	return j.run(ctx, step, append(j.hostMounts(), hostNetwork), command)
}

func (j *jail) hostMounts() []string {
	var mounts []string
	for _, dir := range []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/var/lib/dpkg", "/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager", "/mnt/wsl"} {
		mounts = append(mounts, "--ro-bind-try", dir, dir)
	}
	return append(mounts, "--tmpfs", "/tmp", "--bind", j.tree, jailTree, "--bind", j.out, jailOut)
}

// unpackErofs fills the tree from an image's root.
func (j *jail) unpackErofs(ctx context.Context, root string) error {
	const source = "/run/root.erofs"
	return j.run(ctx, "unpacking the stock image", append(j.hostMounts(), "--ro-bind", root, source),
		[]string{"fsck.erofs", "--extract=" + jailTree, "--overwrite", "--preserve-perms", "--no-preserve-owner", source})
}

// hostNetwork is for the steps that run only Debian's code.
const hostNetwork = "--share-net"

// inTree runs a script of the recipe with the tree as its root, and the host's network.
func (j *jail) inTree(ctx context.Context, step, script string, args ...string) error {
	return j.inTreeWith(ctx, step, []string{hostNetwork}, script, args)
}

// inTreeWith is inTree with no network, and with more of bubblewrap's options.
func (j *jail) inTreeWith(ctx context.Context, step string, options []string, script string, args []string) error {
	if err := prepareTree(j.tree); err != nil {
		return err
	}
	config := "apt-debian.conf"
	if j.foreign {
		config = "apt.conf"
	}
	mounts := []string{
		"--bind", j.tree, "/", "--tmpfs", "/run",
		"--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf",
		"--ro-bind-try", "/etc/hosts", "/etc/hosts",
		"--setenv", "APT_CONFIG", filepath.Join(jailInputs, config),
	}
	// Other steps run third parties' scripts, which could leave a link here.
	if script == "kernel.sh" {
		mounts = append(mounts, "--bind", j.out, jailOut)
	}
	return j.run(ctx, step, append(mounts, options...), append([]string{"/bin/sh", filepath.Join(jailInputs, script)}, args...))
}

// hasShell says whether inTree can work: an OCI image may hold a lone program.
func (j *jail) hasShell() bool {
	return slices.ContainsFunc([]string{"bin/sh", "usr/bin/sh"}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(j.tree, name))
		return err == nil
	})
}

// run is the only place where a build starts a program.
func (j *jail) run(ctx context.Context, step string, mounts, command []string) error {
	j.progress.say("%s", step)
	bwrap, err := findTool("bwrap")
	if err != nil {
		return err
	}
	filter, err := os.Open(filepath.Join(j.inputs, "seccomp.bpf"))
	if err != nil {
		return err
	}
	defer filter.Close()

	cmd := exec.CommandContext(ctx, bwrap, slices.Concat(
		[]string{"--unshare-all", "--uid", "0", "--gid", "0", "--hostname", "box"},
		[]string{"--cap-drop", "ALL", "--seccomp", "3", "--die-with-parent", "--new-session"},
		mounts,
		[]string{"--ro-bind", j.inputs, jailInputs, "--proc", "/proc", "--dev", "/dev", "--chdir", "/", "--"},
		command,
	)...)
	output := &transcript{step: step, progress: j.progress}
	cmd.Env, cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = j.env, []*os.File{filter}, output, output
	if err := cmd.Run(); err != nil {
		return output.explain(err)
	}
	return nil
}
