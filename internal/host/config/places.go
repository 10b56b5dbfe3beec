package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Places are the folders that Cofferdam keeps its own files in, as absolute
// paths. They need not exist yet.
type Places struct {
	// Config holds cofferdam.toml.
	Config string
	// State holds keys, revocations, the audit log and who has read private data.
	State string
	// Cache holds guest images and snapshots.
	Cache string
}

// File is the path of the config file.
func (p Places) File() string { return filepath.Join(p.Config, "cofferdam.toml") }

// Locate finds the places. A home stands for both Config and State; an empty
// home or cache means the XDG folders.
func Locate(home, cache string) (Places, error) {
	config, configErr := place(home, "XDG_CONFIG_HOME", ".config")
	state, stateErr := place(home, "XDG_STATE_HOME", ".local/state")
	cache, cacheErr := place(cache, "XDG_CACHE_HOME", ".cache")
	if errors.Join(configErr, stateErr, cacheErr) != nil {
		return Places{}, errors.New("cannot tell where to keep files; set $HOME, or give --home and --cache")
	}
	return Places{Config: config, State: state, Cache: cache}, nil
}

func place(given, variable, underHome string) (string, error) {
	if given != "" {
		return absolute(given, "")
	}
	// The XDG specification says to ignore a relative path.
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "cofferdam"), nil
	}
	return absolute(filepath.Join("~", underHome, "cofferdam"), "")
}

// absolute resolves path against base, or the working directory if base is
// empty. It expands "~", since MCP clients start servers without a shell.
func absolute(path, base string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand %q: %w; write the whole path", path, err)
		}
		return filepath.Join(home, path[1:]), nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}
