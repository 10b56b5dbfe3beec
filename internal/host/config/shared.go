package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Shared says where the state is, to the commands that work on it. They do not load
// the whole config, so that a fault elsewhere in it cannot stop a revocation.
type Shared struct {
	State  string `toml:"state" env:"COFFERDAM_STATE" placeholder:"URL" help:"The state that replicas share, if not the one in the config."`
	CAFile string `toml:"ca_file" name:"ca-file" env:"COFFERDAM_CA_FILE" placeholder:"FILE" help:"More certificates to trust for it, in PEM form."`
}

// StateFlags are the names and values of the flags with which another terminal of this
// user finds the server's state. A client may have given the server any $HOME, so that is
// not asked. A store's URL with a password in it is left out.
func (c *Config) StateFlags() (flags []string) {
	if me, err := user.Current(); err != nil || c.Places.State != filepath.Join(me.HomeDir, ".local/state/cofferdam") {
		flags = []string{"--home", c.Places.State}
	}
	inThatConfig := !slices.Contains(c.flagged, "state") && (flags == nil || c.Places.Config == c.Places.State)
	if c.State != "" && !inThatConfig && !strings.ContainsAny(c.State, "@?") {
		flags = append(flags, "--state", c.State)
	}
	return flags
}

// Over returns s, with what it leaves empty taken from the config file.
func (s Shared) Over(places Places) (Shared, error) {
	text, err := os.ReadFile(places.File())
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	var file Shared
	if err == nil && regexp.MustCompile(`(?i)\b(state|ca_file)["']?\s*=`).Match(text) {
		if toml.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file) != nil {
			err = errors.New("it is not valid TOML")
		} else if file.CAFile != "" {
			file.CAFile, err = absolute(file.CAFile, places.Config)
		}
	}
	if err != nil && s.State == "" {
		return s, fmt.Errorf("cannot tell from %s where the state is: %w; mend it, or give --state", places.File(), err)
	}
	return Shared{cmp.Or(s.State, file.State), cmp.Or(s.CAFile, file.CAFile)}, nil
}
