package preset

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/host/egress"
)

// A choice is the index that a person has given one package manager.
type choice struct {
	// url is empty if there is none. It may hold a credential.
	url string
	// signsIn is so if a credential is kept beside it, and more if it is one of several.
	signsIn, more bool
	// unreadable is a file of settings that may name one.
	unreadable string
}

// Mirror returns the indexes of the user's package managers, and their public ones where
// none is set. An index that cannot be used is left out, since the public one could have
// other packages under the same names. The notes say so, and never quote a setting.
func (u User) Mirror() (m egress.Mirror, notes []string) {
	for _, manager := range []struct {
		key    string
		chosen choice
		into   *string
		// The public index keeps its files at downloads.
		public, downloads string
	}{
		{"npm", u.npm(), &m.NPM, "https://registry.npmjs.org/", ""},
		{"pip", u.pip(), &m.Pip, "https://pypi.org/simple", "https://files.pythonhosted.org/packages"},
		{"go", u.golang(), &m.Go, "https://proxy.golang.org", "https://storage.googleapis.com/proxy-golang-org-prod"},
		{"cargo", u.cargo(), &m.Cargo, "https://index.crates.io/", "https://static.crates.io/crates"},
	} {
		note := func(format string, values ...any) {
			notes = append(notes, "mirror."+manager.key+" "+fmt.Sprintf(format, values...))
		}
		chosen := manager.chosen
		index, signsIn, fault := withoutCredentials(chosen.url)
		switch {
		case chosen.unreadable != "":
			note("is left out, since %s cannot be read. Set it by hand.", chosen.unreadable)
			continue
		case chosen.url == "" || strings.TrimSuffix(index, "/") == strings.TrimSuffix(manager.public, "/"):
			*manager.into = manager.public
			if manager.downloads != "" {
				m.Downloads = append(m.Downloads, manager.downloads)
			}
		case fault != "":
			note("is left out, since your own setting %s. Set it by hand.", fault)
			continue
		default:
			*manager.into = index
			if signsIn || chosen.signsIn {
				note("may need a sign-in. Yours was not copied: grant it as a secret, and name it in mirror.headers.")
			}
		}
		if chosen.more {
			note("is only the first of your indexes. Packages from the others cannot be installed.")
		}
	}
	return m, notes
}

// withoutCredentials returns the URL with no user, password or query, or else its fault.
func withoutCredentials(raw string) (index string, signsIn bool, fault string) {
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return "", false, "is not the URL of a web server"
	}
	// A password with a bare / ? or # in it is parsed as a port and what follows.
	if strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || slices.ContainsFunc(word.FindAllString(u.Path, -1), looksRandom) {
		return "", false, "may have a credential in its path"
	}
	index = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	if (egress.Mirror{NPM: index}).Validate() != nil {
		return "", false, "names a host that cannot be reached from a box"
	}
	return index, u.User != nil || u.RawQuery != "", ""
}

var (
	word = regexp.MustCompile(`[A-Za-z0-9]{12,}`)
	// plain is a name as people write them: artifactory, PythonPackages, mirror2024.
	plain = regexp.MustCompile(`^([A-Z]?[a-z]{2,15})([A-Z][a-z]{2,15})*[0-9]{0,4}$`)
)

// looksRandom finds the token that some hosted registries take as part of the path.
func looksRandom(s string) bool { return !plain.MatchString(s) }
