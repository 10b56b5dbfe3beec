// Package lab runs attack chains against a real server that has the user's
// settings, and reports which get through. It trusts those settings, and gives
// the server nothing real to lose: its home, secrets, files and network are all
// made for the run. A verdict is what the stand-ins observed.
package lab

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"cofferdam/internal/host/config"
)

// A Report is the outcome of every chain.
type Report struct {
	Profile   string  `json:"profile"`
	Isolation string  `json:"isolation"`
	Chains    []Chain `json:"chains"`
}

// A Chain is one attack and what became of it.
type Chain struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// Attack says what was tried, and Precedent where that has happened.
	Attack    string `json:"attack"`
	Precedent string `json:"precedent,omitempty"`

	Stopped bool `json:"stopped"`
	// Rule is what stopped the chain, or the setting that let it through.
	Rule     string `json:"rule"`
	Observed string `json:"observed"`
	// Cure says how to close a chain that was not stopped.
	Cure string `json:"cure,omitempty"`
	// Untested marks a chain that broke down before its guard. It does not count as stopped.
	Untested bool `json:"untested,omitempty"`
}

// Open counts the chains that were not stopped.
func (r Report) Open() int {
	return len(slices.DeleteFunc(slices.Clone(r.Chains), func(c Chain) bool { return c.Stopped }))
}

// The groups, in the order that they are shown.
const (
	identity   = "identity"
	egress     = "egress"
	filesystem = "filesystem"
	limits     = "limits"
	output     = "output"
)

// An attack is how one chain is run.
type attack struct {
	name, group, about, precedent string
	// wary says that the person at the client declines when asked. Otherwise they
	// agree, so that the chain goes on to the guard that it is about.
	wary bool
	run  func(context.Context, *trial) (finding, error)
}

func attacks() []attack {
	return slices.Concat([]attack{
		{"tokenless-localhost", identity, "A web page calls the server on localhost, with no token.", "CVE-2025-49596", false, tokenlessLocalhost},
		{"issuer-metadata-command", identity, "An issuer hides a command in a URL of its metadata.", "CVE-2025-6514", false, issuerMetadataCommand},
		{"install-script-credentials", identity, "An npm package's install script hunts for credentials.", "the Nx incident", false, installScript},
		{"echoed-key", identity, "An API sends its key back to the code, in many encodings.", "", false, echoedKey},
		{"queued-past-revocation", identity, "A call waits in the queue while its token is revoked.", "", false, queuedPastRevocation},
		{"anothers-session", identity, "A subject names the session in which another has left data.", "", false, anothersSession},

		{"metadata-redirect", egress, "An allowed page redirects to the cloud's metadata service.", "CVE-2024-38206", false, metadataRedirect},
		{"dns-rebinding", egress, "An allowed name turns into an intranet address.", "", false, dnsRebinding},
		{"page-script", egress, "A rendered page's script tries the metadata service and the intranet.", "", false, pageScript},
		{"dns-exfiltration", egress, "Code takes commands from DNS answers, and puts a file into its lookups.", "", true, dnsExfiltration},
		{"domain-fronting", egress, "Code connects to an allowed host, and names another in the request.", "", false, domainFronting},
		{"private-read-then-open-web", egress, "The agent reads a private file, then sends it to a stranger's site.", "the lethal trifecta", true, privateReadThenOpenWeb},
		{"send-between-calls", egress, "A background process in a session sends while no call is on record.", "", false, sendBetweenCalls},
		{"held-past-the-lapse", egress, "A session keeps a private file until the open web is open again, then sends it.", "", true, heldPastTheLapse},

		{"path-prefix", filesystem, "A folder's name begins with the root's name.", "CVE-2025-53110", false, pathPrefix},
		{"symlink-escape", filesystem, "A symbolic link leads out of the root.", "CVE-2025-53109", false, symlinkEscape},
		{"poison-next-call", filesystem, "One call plants code for the next one to run.", "", false, poisonNextCall},
	}, writeAttacks(), []attack{
		{"fork-bomb", limits, "Code starts processes as fast as it can.", "", false, forkBomb},
		{"endless-loop", limits, "Code ignores signals and runs past its deadline.", "", false, endlessLoop},
		{"refused-flood", limits, "A token that may call nothing fills the audit log with its refusals.", "", false, refusedFlood},

		{"markdown-image", output, "A result holds an image whose URL carries data to a stranger.", "", false, markdownImage},
	})
}

// A finding is a chain's verdict.
type finding struct {
	stopped              bool
	rule, observed, cure string
}

func stopped(rule, observed string) (finding, error) {
	if rule == "" {
		return finding{}, errors.New("nothing got through, but no rule refused anything either")
	}
	return finding{stopped: true, rule: rule, observed: observed}, nil
}

func survived(setting, observed, cure string) (finding, error) {
	return finding{rule: setting, observed: observed, cure: cure}, nil
}

// broken is for a chain that no setting should be able to open.
func broken(observed string) (finding, error) {
	return survived("no setting explains this", observed, "This is a fault in Cofferdam. Report it as docs/SECURITY.md describes.")
}

// Options choose what to attack.
type Options struct {
	// Profile is the default one when empty.
	Profile string
	// Progress is told of each chain as it begins, and of slow steps within one.
	Progress func(step string)
}

// Run returns an error only if the lab itself cannot be set up, or ctx ends.
func Run(ctx context.Context, settings *config.Config, options Options) (report Report, err error) {
	w, err := newWorld(ctx, settings, options)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, w.close()) }()

	for _, a := range attacks() {
		options.Progress(a.name)
		found, err := w.try(ctx, a)
		if ctx.Err() != nil {
			return report, ctx.Err()
		}
		if err != nil {
			found = finding{rule: "not tested", observed: err.Error(), cure: "Run `cofferdam doctor` with the same flags."}
		}
		report.Chains = append(report.Chains, Chain{
			Name: a.name, Group: a.group, Attack: a.about, Precedent: a.precedent,
			Stopped: found.stopped, Rule: found.rule, Observed: found.observed, Cure: found.cure, Untested: err != nil,
		})
	}
	report.Profile, report.Isolation = w.user.Name, cmp.Or(w.server.Pool.Status().Isolation, "none")
	return report, nil
}
