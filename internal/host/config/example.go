package config

import (
	_ "embed"
	"strings"
)

// Example is a config file that changes nothing, and shows each setting in a comment.
//
//go:embed example.toml
var Example string

// Starter is Example with the choices that `init` makes: the driver, unless that is
// empty, and ignoring a client's roots, since some announce their folder unasked.
func Starter(driver string) string {
	text := strings.Replace(Example, `# client_roots = "narrow"`, `client_roots = "ignore"  `, 1)
	if driver != "" {
		text = strings.Replace(text, `# driver = "auto"`, `driver = "`+driver+`"`, 1)
	}
	return text
}
