// Package lab runs attack chains against a real server that has the user's
// settings, and reports which get through. It trusts those settings, and gives
// the server nothing real to lose: its home, secrets, files and network are all
// made for the run. A verdict is what the stand-ins observed.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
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

// The groups of chains.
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
	// guard names the seam that the chain's control opens. With that guard alone
	// taken away, the chain must get through.
	guard string
	// wary says that the person at the client declines when asked. Otherwise they
	// agree, so that the chain goes on to the guard that it is about.
	wary bool
	// prepare, if set, adds what the chain needs to the settings of the one server
	// that all chains attack. The files and the network are there by then.
	prepare func(*world, *config.Config, *policy.Profile) error
	run     func(context.Context, *trial) (finding, error)
}

// attacks returns every chain, in the order of the groups.
func attacks() []attack {
	all := slices.Concat(
		identityAttacks(),
		revocationAttacks(),
		jobAttacks(),
		egressAttacks(),
		browserAttacks(),
		databaseAttacks(),
		sessionAttacks(),
		filesystemAttacks(),
		credentialAttacks(),
		installAttacks(),
		serverAttacks(),
		writeAttacks(),
		questionAttacks(),
		commitAttacks(),
		limitAttacks(),
		outputAttacks(),
	)
	order := []string{identity, egress, filesystem, limits, output}
	slices.SortStableFunc(all, func(a, b attack) int { return slices.Index(order, a.group) - slices.Index(order, b.group) })
	return all
}

// choose returns the named chains, or all if none is named.
func choose(names []string) ([]attack, error) {
	var chosen []attack
	var known []string
	for _, a := range attacks() {
		if known = append(known, a.name); len(names) == 0 || slices.Contains(names, a.name) {
			chosen = append(chosen, a)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no chain %q; the lab has: %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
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
	// Chains are the names of those to run. All are run when it is empty.
	Chains []string
	// Progress is told of each chain as it begins, and of slow steps within one.
	Progress func(step string)
}

// Run returns an error only if the lab itself cannot be set up, or ctx ends.
func Run(ctx context.Context, settings *config.Config, options Options) (report Report, err error) {
	chosen, err := choose(options.Chains)
	if err != nil {
		return report, err
	}
	w, err := newWorld(ctx, settings, options, chosen)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, w.close()) }()

	for _, a := range chosen {
		options.Progress(a.name)
		var found finding
		var err error
		seam.Without(a.guard, func() { found, err = w.try(ctx, a) })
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
