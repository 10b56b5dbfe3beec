package config

import _ "embed"

// Example is a config file that changes nothing, and shows each setting in a comment.
//
//go:embed example.toml
var Example string
