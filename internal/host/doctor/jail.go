package doctor

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	"cofferdam/internal/box/jail"
)

func checkJail(ctx context.Context, host fs.FS) error {
	if err := jail.Installed(); err != nil {
		return err
	}
	said, err := exec.CommandContext(ctx, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/true").CombinedOutput()
	if err != nil {
		return fmt.Errorf("bubblewrap failed (%w: %s). %s", err, bytes.TrimSpace(said), whyNoNamespaces(host))
	}
	return nil
}

// whyNoNamespaces names the setting that keeps bubblewrap from working.
func whyNoNamespaces(host fs.FS) string {
	is := func(setting, value string) bool {
		text, _ := fs.ReadFile(host, "proc/sys/"+strings.ReplaceAll(setting, ".", "/"))
		return strings.TrimSpace(string(text)) == value
	}
	switch {
	case is("user.max_user_namespaces", "0"):
		return "User namespaces are turned off; run `sudo sysctl user.max_user_namespaces=10000`, and put that in /etc/sysctl.d to keep it"
	case is("kernel.unprivileged_userns_clone", "0"):
		return "User namespaces are for root only; run `sudo sysctl kernel.unprivileged_userns_clone=1`, and put that in /etc/sysctl.d to keep it"
	case is("kernel.apparmor_restrict_unprivileged_userns", "1"):
		return "AppArmor restricts user namespaces, as on Ubuntu 24.04; turn on its profile for bubblewrap:\n" +
			"  sudo apt-get install apparmor-profiles\n" +
			"  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n" +
			"  sudo apparmor_parser --replace /etc/apparmor.d/bwrap-userns-restrict"
	}
	return "User namespaces are restricted here, as they are in a chroot and in most containers; run Cofferdam on a host or in a VM, " +
		"or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
