package doctor

import (
	"context"
	"maps"
	"os"
	"slices"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

// checkDatabases logs in to each. One that cannot be used does not stop the server.
func checkDatabases(ctx context.Context, r *Diagnosis, settings *config.Config) {
	shared := settings.Network()
	shared.Environ = os.Environ()
	network, err := egress.New(shared)
	if err != nil {
		return // the config's check has said so
	}
	for _, profile := range settings.AllProfiles() {
		for _, name := range slices.Sorted(maps.Keys(profile.Databases)) {
			spec, label := profile.Databases[name], name
			if profile.Name != policy.DefaultName {
				label += " of the profile " + profile.Name
			}
			switch exposed, err := network.TryDatabase(ctx, name, spec); {
			case err != nil:
				r.add("database", Warn, "%s cannot be used: %s", label, neutralize.Printable(err.Error()))
			case exposed:
				r.add("database", Warn, "%s answers, but its certificate is not checked; add ?sslmode=verify-full to the URL", label)
			case spec.Writable():
				r.add("database", OK, "%s answers, and code may do all that its role may", label)
			default:
				r.add("database", OK, "%s answers, and its role only reads", label)
			}
		}
	}
}
