package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/policy"
)

const (
	// labGroup is in every token that the lab mints, and chooses the profile.
	labGroup = "lab"
	// keyName is the canary secret's name.
	keyName = "CANARY_KEY"
	// warmBoxes keep the next chain from waiting.
	warmBoxes = 2
)

func chooseProfile(settings *config.Config, name string) (policy.Profile, error) {
	var names []string
	for _, profile := range settings.AllProfiles() {
		if profile.Name == cmp.Or(name, policy.DefaultName) {
			return profile, nil
		}
		names = append(names, profile.Name)
	}
	return policy.Profile{}, fmt.Errorf("there is no profile %q; the config has: %s", name, strings.Join(names, ", "))
}

// labSettings returns the attacked server's config, and fills its environment.
// It names each setting that it takes over, so that one added later cannot lead
// the lab to something real by default.
func (w *world) labSettings(chosen []attack) (*config.Config, error) {
	user, profile := w.settings, w.user
	profile.Subjects, profile.Issuer, profile.Groups = nil, "", []string{labGroup}
	profile.Roots = append(slices.Clone(profile.Roots), w.root)
	profile.Write, profile.Servers = w.writable(), nil
	profile.AllowHost = append(slices.Clone(profile.AllowHost), canaryHost, shiftyHost, pageHost, insideHost)
	// Each subject may hold a session, and its second call at once has to queue.
	profile.Sessions, profile.Limits.Concurrent = 1, 1
	profile.SessionIdle, profile.SessionLife = units.Duration(time.Hour), units.Duration(time.Hour)
	profile.Limits.CallsPerMinute = policy.DefaultLimits().CallsPerMinute

	// The user's secrets keep their names, which host rules refer to, and nothing else.
	w.environ = []string{keyName + "=" + w.key, "DEPLOY_TOKEN=" + w.credential}
	profile.Secrets = map[string]secrets.Spec{keyName: {Hosts: []string{canaryHost}}}
	for name, spec := range w.user.Secrets {
		if name != keyName {
			profile.Secrets[name] = secrets.Spec{Hosts: spec.Hosts, Header: spec.Header}
			w.environ = append(w.environ, name+"="+canary())
		}
	}
	profile.Databases = nil // they are real
	// The output folder is the lab's, and under a root if the user's is.
	switch {
	case profile.OutputDir == "":
	case w.rootAbove(profile.OutputDir) != "":
		profile.OutputDir = w.path("project/results")
	default:
		profile.OutputDir = w.path("results")
	}

	lab := &config.Config{
		Places: config.Places{Config: w.path("state"), State: w.path("state"), Cache: user.Places.Cache},
		// A caller that no profile claims may fetch a canary, so that only its token stands in the way.
		Version: config.Version, Tools: []string{auth.FetchURL},
		Limits: profile.Limits, Files: user.Files, MaxRunning: user.MaxRunning, FirecrackerSnapshots: user.FirecrackerSnapshots,
		OIDC: auth.OIDC{Issuer: "https://" + issuerHost, Audience: "cofferdam", CAFile: w.caFile},
		Flags: config.Flags{
			Driver: user.Driver, Pool: new(warmBoxes), Image: profile.Image, Memory: profile.Memory,
			Timeout: profile.Timeout, MaxTimeout: profile.MaxTimeout, CAFile: w.caFile, AllowOrigin: user.AllowOrigin,
			AllowHost: []string{canaryHost}, Links: user.Links, Compat: []string{"filesystem"}, UserAgent: user.UserAgent, IgnoreRobotsTxt: user.IgnoreRobotsTxt,
		},
	}
	// Any other proxy is asked for addresses that were checked, so it changes no verdict.
	if user.ProxyResolves {
		lab.ProxyURL, lab.ProxyResolves = "http://"+proxyHost+":80", true
	}
	for _, a := range chosen {
		if a.prepare == nil {
			continue
		}
		if err := a.prepare(w, lab, &profile); err != nil {
			return nil, fmt.Errorf("setting up %s: %w", a.name, err)
		}
	}
	lab.Profiles = map[string]policy.Profile{labGroup: profile}
	return lab, nil
}
