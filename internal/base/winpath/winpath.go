// Package winpath reads Windows paths, and says where this host has the folders
// that they name. It goes by text alone, trusts none of it, and grants nothing.
package winpath

import (
	"path"
	"strings"
)

// wslHost is the server under which Windows shows WSL's own files. Its older name is wsl$.
const wslHost = "wsl.localhost"

// A Path is an absolute Windows path, with no "." or ".." in it.
type Path struct {
	// Volume is a drive such as C:, or a share such as \\server\share.
	Volume string
	// Names lead down from there.
	Names []string
}

// Parse takes either kind of slash, the prefix \\?\, and the /c:/ of a file URL.
// As on Windows, ".." stops at the top of the volume.
func Parse(text string) (p Path, ok bool) {
	text = strings.ReplaceAll(text, `\`, "/")
	if rest, found := strings.CutPrefix(text, "//?/"); found {
		if text = rest; len(rest) > 4 && strings.EqualFold(rest[:4], "UNC/") {
			text = "//" + rest[4:]
		}
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(text, "/"), "/")
	switch {
	case isDrive(first):
		p.Volume = strings.ToUpper(first)
	case strings.HasPrefix(text, "//"):
		var host, share string
		host, rest, _ = strings.Cut(rest, "/")
		share, rest, _ = strings.Cut(rest, "/")
		if strings.Trim(host, ".") == "" || strings.Trim(share, ".") == "" {
			return Path{}, false
		}
		if strings.EqualFold(host, "wsl$") || strings.EqualFold(host, wslHost) {
			host = wslHost
		}
		p.Volume = `\\` + host + `\` + share
	default:
		return Path{}, false
	}
	if rest = path.Clean("/" + rest); rest != "/" {
		p.Names = strings.Split(rest[1:], "/")
	}
	return p, true
}

func isDrive(name string) bool {
	return len(name) == 2 && name[1] == ':' && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z'
}

// WSL is the top of a WSL distribution's own files.
func WSL(distribution string) Path { return Path{Volume: `\\` + wslHost + `\` + distribution} }

// InWSL reports whether p is among a distribution's own files, which are Linux's
// and not Windows'.
func (p Path) InWSL() bool { return strings.HasPrefix(p.Volume, WSL("").Volume) }

// String spells p as Windows does.
func (p Path) String() string { return p.Volume + `\` + strings.Join(p.Names, `\`) }
