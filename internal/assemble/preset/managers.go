package preset

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A User is where a person's settings are. The files are read and the managers not run,
// since they need not be installed, and would also obey the working folder's settings.
type User struct {
	Environ []string
	// Root is the folder that holds etc and usr.
	Root string
}

// env ignores case, as npm does.
func (u User) env(name string) (value string) {
	for _, variable := range u.Environ {
		if key, v, _ := strings.Cut(variable, "="); key == name && v != "" {
			return v
		} else if strings.HasPrefix(name, "npm_") && strings.EqualFold(key, name) {
			value = v
		}
	}
	return value
}

func (u User) home(name string) string { return filepath.Join(cmp.Or(u.env("HOME"), u.Root), name) }

func (u User) system(name string) string { return filepath.Join(u.Root, name) }

func (u User) configHome(name string) string {
	return filepath.Join(cmp.Or(u.env("XDG_CONFIG_HOME"), u.home(".config")), name)
}

// read returns nothing for a file that is missing.
func (c *choice) read(file string) string {
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.unreadable = file
	}
	return strings.TrimPrefix(string(text), "\ufeff")
}

// settings reads files of keys and values, of which the last wins. A key in a section is
// "section.key". Any of separators ends a key, and an indented line goes on with an empty value.
func (c *choice) settings(separators string, files ...string) map[string]string {
	found := map[string]string{}
	for _, file := range files {
		var section, key string
		for whole := range strings.Lines(c.read(file)) {
			line := strings.TrimSpace(whole)
			switch end := strings.IndexAny(line, separators); {
			case line == "" || line[0] == '#' || line[0] == ';':
			case line[0] == '[':
				section, key = strings.Trim(line, "[] ")+".", ""
			case key != "" && found[key] == "" && whole[0] != line[0]:
				found[key] = line
			case end > 0:
				key = section + strings.ReplaceAll(strings.TrimSpace(line[:end]), "_", "-")
				value, _, _ := strings.Cut(strings.TrimSpace(line[end+1:]), " ")
				found[key] = strings.Trim(value, `"'`)
			}
		}
	}
	return found
}

// variableInPath matches a URL whose path is partly a variable, as a token would be.
var variableInPath = regexp.MustCompile(`^(\w+://|\$\{\w+\})[^/]*/.*\$\{`)

func (u User) npm() (c choice) {
	files := []string{u.system("etc/npmrc"), u.system("usr/etc/npmrc"), u.system("usr/local/etc/npmrc")}
	if global := u.env("npm_config_globalconfig"); global != "" {
		files = []string{global}
	}
	found := c.settings("=", append(files, cmp.Or(u.env("npm_config_userconfig"), u.home(".npmrc")))...)
	if c.url = found["registry"]; variableInPath.MatchString(c.url) {
		c.url = "a variable"
	} else if strings.Contains(c.url, "${") {
		c.url = cmp.Or(os.Expand(c.url, u.env), "an empty variable")
	}
	c.url = cmp.Or(u.env("npm_config_registry"), c.url)
	index, err := url.Parse(c.url)
	for key := range found {
		c.more = c.more || strings.HasSuffix(key, ":registry")
		c.signsIn = c.signsIn || err == nil && strings.HasPrefix(key, "//"+index.Host+"/")
	}
	return c
}

func (u User) pip() (c choice) {
	files := []string{u.system("etc/xdg/pip/pip.conf"), u.system("etc/pip.conf"), u.home(".pip/pip.conf"), u.configHome("pip/pip.conf")}
	if named := u.env("PIP_CONFIG_FILE"); named == os.DevNull {
		files = nil
	} else if named != "" {
		files = append(files, named)
	}
	found := c.settings("=:", files...)
	c.url = cmp.Or(u.env("PIP_INDEX_URL"), found["install.index-url"], found["global.index-url"])
	c.more = u.env("PIP_EXTRA_INDEX_URL")+found["install.extra-index-url"]+found["global.extra-index-url"] != ""
	return c
}

func (u User) golang() (c choice) {
	list := cmp.Or(u.env("GOPROXY"), c.settings("=", cmp.Or(u.env("GOENV"), u.configHome("go/env")))["GOPROXY"])
	proxies := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '|' || r == ' ' })
	if len(proxies) == 0 {
		return c
	}
	// go takes a bare name for https.
	if c.url = proxies[0]; strings.Contains(c.url, ".") && !strings.Contains(c.url, ":/") && c.url[0] != '/' {
		c.url = "https://" + c.url
	}
	c.more = len(proxies) > 1 && proxies[1] != "direct" && proxies[1] != "off"
	return c
}

func (u User) cargo() (c choice) {
	var config struct {
		Source map[string]struct {
			Registry    string
			ReplaceWith string `toml:"replace-with"`
		}
		Registries map[string]struct{ Index, Token string }
	}
	// cargo prefers the older name.
	file := filepath.Join(cmp.Or(u.env("CARGO_HOME"), u.home(".cargo")), "config")
	if _, err := os.Stat(file); err != nil {
		file += ".toml"
	}
	if toml.Unmarshal([]byte(c.read(file)), &config) != nil {
		c.unreadable = file
	}
	name := "crates-io"
	for range config.Source { // the count ends a circle
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	if name == "crates-io" {
		return c
	}
	variable := "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_INDEX"
	index, sparse := strings.CutPrefix(cmp.Or(config.Source[name].Registry, u.env(variable), config.Registries[name].Index), "sparse+")
	if c.url, c.signsIn = index, config.Registries[name].Token != ""; !sparse {
		c.url = "a folder or a git repository"
	}
	return c
}
