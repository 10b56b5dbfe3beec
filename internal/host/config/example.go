package config

import (
	_ "embed"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Example is a config file that changes nothing, and shows each setting in a comment.
//
//go:embed example.toml
var Example string

// Starter is Example with the choices that `init` makes: the driver and the output folder,
// unless they are empty, and ignoring a client's roots, since some announce their folder unasked.
func Starter(driver, outputDir string) string {
	text := strings.Replace(Example, `# client_roots = "narrow"`, `client_roots = "ignore"  `, 1)
	if driver != "" {
		text = strings.Replace(text, `# driver = "auto"`, `driver = "`+driver+`"`, 1)
	}
	if outputDir != "" {
		line, _ := toml.Marshal(map[string]string{"output_dir": outputDir}) // a string cannot fail
		text = strings.Replace(text, `# output_dir = "~/cofferdam-out"`, strings.TrimSpace(string(line)), 1)
	}
	return text
}
