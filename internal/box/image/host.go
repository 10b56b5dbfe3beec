package image

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// hostSettings gathers what installers need to reach their mirrors from this
// host, as files for jailInputs and as variables. None of it enters the tree.
func hostSettings(ctx context.Context) (files map[string][]byte, env []string, err error) {
	sources, err := debianSources(os.DirFS("/"), os.Getenv(mirrorVariable))
	if err != nil {
		return nil, nil, err
	}
	// A host without apt has no settings to pass on.
	dump, _ := exec.CommandContext(ctx, "apt-config", "dump", "Acquire").Output()
	apt := "APT::Sandbox::User \"root\";\nAcquire::Languages \"none\";\nAcquire::Retries \"3\";\nDpkg::Use-Pty \"false\";\n" + aptNetworkSettings(string(dump))

	files = map[string][]byte{"debian.list": []byte(sources)}
	env = installerVariables(os.Environ())
	for _, path := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if bundle, err := os.ReadFile(path); err == nil {
			files["ca.pem"] = bundle
			inJail := filepath.Join(jailInputs, "ca.pem")
			apt += fmt.Sprintf("Acquire::https::CaInfo %q;\n", inJail)
			env = append(env, "SSL_CERT_FILE="+inJail, "PIP_CERT="+inJail, "NODE_EXTRA_CA_CERTS="+inJail, "GIT_SSL_CAINFO="+inJail)
			break
		}
	}
	files["apt.conf"] = []byte(apt)
	files["apt-debian.conf"] = fmt.Appendf(nil, "%sDir::Etc::SourceList %q;\n", apt, filepath.Join(jailInputs, "debian.list"))
	return files, env, nil
}

// aptNetworkSettings picks the proxies, and the date checks that a snapshot
// mirror needs, from the output of apt-config. Signature checks stay on.
func aptNetworkSettings(dump string) string {
	wanted := regexp.MustCompile(`(?im)^Acquire::(https?::Proxy(::\S+)?|Check-Valid-Until|Check-Date|ForceIPv[46]) "[^"]+";\n`)
	return strings.Join(wanted.FindAllString(dump, -1), "")
}

// installerVariables keeps, of the environment, only where packages come from.
func installerVariables(environ []string) []string {
	passed := []string{
		"http_proxy", "https_proxy", "no_proxy",
		"pip_index_url", "pip_extra_index_url", "pip_trusted_host", "npm_config_registry",
	}
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(passed, strings.ToLower(name))
	})
}
