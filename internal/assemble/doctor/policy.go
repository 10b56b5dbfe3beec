package doctor

import (
	"bytes"
	"log/slog"
	"os"
	"strings"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
)

// checkPolicy does what a server would at start-up with a config that parses,
// and reports the warnings that it would log.
func checkPolicy(r *Diagnosis, settings *config.Config) {
	var warnings bytes.Buffer
	log := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey || attr.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
	source := settings.Places.File()
	if _, err := os.Stat(source); err != nil {
		source = "the defaults; there is no " + source
	}
	r.judge("config", app.Check(settings, app.Options{Log: log}), Fail, source)
	for line := range strings.Lines(warnings.String()) {
		r.add("config", Warn, "%s", strings.TrimPrefix(strings.TrimSpace(line), "msg="))
	}
}
