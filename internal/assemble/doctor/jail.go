package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/logonly"
)

// CheckJail makes a jail as the drivers do. Those with no VM go on to use
// capabilities in a user namespace, which a host may forbid by itself.
func CheckJail(ctx context.Context, host fs.FS, driver string) error {
	if err := jail.Installed(); err != nil {
		return err
	}
	if err := runJailed(ctx, false, "/usr/bin/true"); err != nil {
		return fmt.Errorf("%w. %s", err, whyNoNamespaces(host))
	}
	if driver != "process" && driver != "gvisor" {
		return nil
	}
	if err := runJailed(ctx, true, "/usr/bin/unshare", "--user", "--map-root-user", "--net", "/usr/bin/true"); err != nil {
		return fmt.Errorf("the %s driver needs capabilities inside its jail: %w. %s", driver, err, whyNoCapabilities(host))
	}
	return nil
}

func runJailed(ctx context.Context, nests bool, command ...string) error {
	mounts := jail.HostProgram("/usr/bin")
	if nests {
		// A container with a masked /proc refuses this, and QEMU does without.
		mounts = append(mounts, "--proc", "/proc")
	}
	p, err := jail.Start(jail.Spec{Command: command, Mounts: mounts, Nests: nests})
	if err != nil {
		return err
	}
	defer p.Kill()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := p.Wait(ctx); err != nil {
		return logonly.Reveal(p.Explain(errors.New("bubblewrap failed")))
	}
	return nil
}

func whyNoCapabilities(host fs.FS) string {
	if enabled, _ := fs.ReadFile(host, "sys/module/apparmor/parameters/enabled"); strings.TrimSpace(string(enabled)) != "Y" || InOwnImage(host) {
		return whyNoNamespaces(host)
	}
	return "AppArmor's profile bwrap-userns-restrict, as on Ubuntu, denies them to whatever /usr/bin/bwrap starts. Use a VM driver, or\n" +
		"give one group a bubblewrap that may use them, as docs/install.md describes under \"Ubuntu's AppArmor\""
}

// InOwnImage is false in any other container, where the client may well be inside too.
func InOwnImage(host fs.FS) bool {
	_, err := fs.Stat(host, "usr/libexec/cofferdam-entrypoint")
	return err == nil
}

// whyNoNamespaces names the setting that keeps bubblewrap from working.
func whyNoNamespaces(host fs.FS) string {
	is := func(setting, value string) bool {
		text, _ := fs.ReadFile(host, "proc/sys/"+strings.ReplaceAll(setting, ".", "/"))
		return strings.TrimSpace(string(text)) == value
	}
	where := ""
	if InOwnImage(host) {
		where = " on the container's host or node"
	}
	switch {
	case is("user.max_user_namespaces", "0"):
		return "User namespaces are turned off" + where + "; run `sudo sysctl user.max_user_namespaces=10000`, and put that in /etc/sysctl.d to keep it"
	case is("kernel.unprivileged_userns_clone", "0"):
		return "User namespaces are for root only" + where + "; run `sudo sysctl kernel.unprivileged_userns_clone=1`, and put that in /etc/sysctl.d to keep it"
	case is("kernel.apparmor_restrict_unprivileged_userns", "1") && InOwnImage(host):
		return "AppArmor restricts user namespaces" + where + ", as on Ubuntu 24.04; load deploy/apparmor there, and name the profile " +
			"cofferdam-container in the chart's appArmorProfile, in init's --apparmor, or in --security-opt apparmor="
	case is("kernel.apparmor_restrict_unprivileged_userns", "1"):
		return "AppArmor restricts user namespaces, as on Ubuntu 24.04; turn on its profile for bubblewrap:\n" +
			"  sudo apt-get install apparmor-profiles\n" +
			"  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n" +
			"  sudo apparmor_parser --replace /etc/apparmor.d/bwrap-userns-restrict"
	}
	return "User namespaces are restricted here, as they are in a chroot and in most containers; run Cofferdam on a host or in a VM, " +
		"or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
