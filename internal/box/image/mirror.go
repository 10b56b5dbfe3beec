package image

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// mirrorVariable names a Debian mirror, in place of the host's own.
const mirrorVariable = "COFFERDAM_DEBIAN_MIRROR"

const (
	publicMirror         = "http://deb.debian.org/debian"
	publicSecurityMirror = "http://deb.debian.org/debian-security"
)

// A source is one archive and suite in the host's apt sources.
type source struct {
	uri, suite, signedBy string
}

// debianSources returns the sources.list to build from. host is the host's root
// folder, and chosen the mirror that the user named, if any.
func debianSources(host fs.FS, chosen string) (string, error) {
	if chosen != "" && !isWebURL(chosen) {
		return "", fmt.Errorf("%s is not an http or https URL; write it like %s", mirrorVariable, publicMirror)
	}
	main, security := chosen, ""
	if main == "" {
		main, security = hostMirrors(host)
	}
	// A host with a mirror of its own may reach nothing else.
	if main == "" || strings.TrimSuffix(main, "/") == publicMirror {
		main, security = publicMirror, cmp.Or(security, publicSecurityMirror)
	}
	list := fmt.Sprintf("deb %s %s main\n", main, suite)
	if security != "" {
		list += fmt.Sprintf("deb %s %s-security main\n", security, suite)
	}
	return list, nil
}

// hostMirrors tells Debian's archive from Ubuntu's and from vendors', which also
// have suites named after Debian's releases.
func hostMirrors(host fs.FS) (main, security string) {
	release := regexp.MustCompile(`^(bullseye|bookworm|trixie|forky|duke|sid|(old|un)?stable|testing)(-updates|-security)?$`)
	own := []string{"etc/apt/sources.list", "etc/apt/sources.list.d/debian.sources"}
	others, _ := fs.Glob(host, "etc/apt/sources.list.d/*")
	for _, path := range slices.Concat(own, others) {
		for _, s := range readSources(host, path) {
			uri := followMirrorList(host, s.uri)
			signed := strings.Contains(s.signedBy, "debian-archive")
			likely := s.signedBy == "" && (slices.Contains(own, path) || strings.Contains(s.suite, "-"))
			if !release.MatchString(s.suite) || !isWebURL(uri) || !signed && !likely {
				continue
			}
			if strings.HasSuffix(s.suite, "-security") {
				security = cmp.Or(security, uri)
			} else {
				main = cmp.Or(main, uri)
			}
		}
	}
	return main, security
}

func isWebURL(uri string) bool {
	return (strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://")) && !strings.ContainsAny(uri, " \t\n")
}

// followMirrorList resolves the indirection that Debian's cloud images use.
func followMirrorList(host fs.FS, uri string) string {
	path, ok := strings.CutPrefix(uri, "mirror+file:")
	if !ok {
		return uri
	}
	list, _ := fs.ReadFile(host, strings.TrimLeft(path, "/"))
	for line := range strings.Lines(string(list)) {
		if fields := strings.Fields(line); len(fields) > 0 && isWebURL(fields[0]) {
			return fields[0]
		}
	}
	return ""
}

func readSources(host fs.FS, path string) []source {
	text, err := fs.ReadFile(host, path)
	switch {
	case err != nil:
		return nil
	case strings.HasSuffix(path, ".list"):
		return parseLines(string(text))
	case strings.HasSuffix(path, ".sources"):
		return parseStanzas(string(text))
	}
	return nil
}

// parseLines reads the one-line format of sources.list(5).
func parseLines(text string) []source {
	entry := regexp.MustCompile(`(?m)^[ \t]*deb[ \t]+(?:\[(?:[^\]]*signed-by=([^\s\]]+))?[^\]]*\][ \t]+)?(\S+)[ \t]+(\S+)`)
	var sources []source
	for _, match := range entry.FindAllStringSubmatch(text, -1) {
		sources = append(sources, source{signedBy: match[1], uri: match[2], suite: match[3]})
	}
	return sources
}

// parseStanzas reads the deb822 format of sources.list(5).
func parseStanzas(text string) []source {
	var sources []source
	for _, stanza := range regexp.MustCompile(`\n\s*\n`).Split(text, -1) {
		fields, key := map[string][]string{}, ""
		for line := range strings.Lines(stanza) {
			if line[0] == '#' {
				continue
			}
			if line[0] != ' ' && line[0] != '\t' {
				key, line, _ = strings.Cut(line, ":")
				key = strings.ToLower(key)
			}
			fields[key] = append(fields[key], strings.Fields(line)...)
		}
		if !slices.Contains(fields["types"], "deb") || slices.Contains(fields["enabled"], "no") {
			continue
		}
		for _, uri := range fields["uris"] {
			for _, name := range fields["suites"] {
				sources = append(sources, source{uri: uri, suite: name, signedBy: strings.Join(fields["signed-by"], " ")})
			}
		}
	}
	return sources
}
