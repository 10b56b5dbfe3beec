package mask

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// These lists are of words between spaces.
const (
	settingsEndings = " .toml .ini .cfg .conf .config .cnf .properties .env .tf .hcl .sh .bash .zsh .fish .ps1 .bat .cmd .plist .service .http .rest .worktree "
	scriptEndings   = " .py .ipynb .js .mjs .cjs .jsx .ts .mts .cts .tsx .rb .php .pl .r .rmd .jl .lua .go .rs .java .kt .kts .gradle .groovy .scala" +
		" .cs .swift .dart .ex .exs .psm1 .mk .nix .lock .code-workspace .dockerfile "
	// eitherEndings are those of settings and of data sets alike.
	eitherEndings  = " .json .jsonc .json5 .yaml .yml .xml "
	backupEndings  = " .bak .backup .old .orig .save .local .dev .prod .production .staging "
	packageFolders = " node_modules site-packages dist-packages __pypackages__ bower_components vendor .pnpm-store pods "

	settingsWords = "config setting secret cred auth token key passw mcp env local compose profile connection requirements"
	dataWords     = " data dataset datasets corpus fixtures testdata samples records rows results export dump train "
	// maxEither is the size past which a file of either kind is taken for data.
	maxEither = 64 << 10
)

func among(list, word string) bool { return word != "" && strings.Contains(list, " "+word+" ") }

// parts splits a path, in lower case and less what marks a backup or a variant.
func parts(name string) (folders []string, base, ending string) {
	folders = strings.Split(strings.ToLower(strings.TrimRight(name, "~")), "/")
	base, folders = folders[len(folders)-1], folders[:len(folders)-1]
	for ending = path.Ext(base); ending != base && among(backupEndings, ending); ending = path.Ext(base) {
		base = strings.TrimSuffix(base, ending)
	}
	if ending == base {
		ending = ""
	}
	return folders, base, ending
}

// isSettings reports whether a file's name shows it to be settings, in which a
// random value under a name like "token" is taken for a credential.
func isSettings(name string) bool {
	folders, base, ending := parts(name)
	switch {
	case among(settingsEndings, ending):
		return true
	case ending != "" && ending != ".txt" && !among(eitherEndings, ending):
		return false
	case strings.HasPrefix(base, "."):
		return true
	}
	for word := range strings.FieldsSeq(settingsWords) {
		if strings.Contains(base, word) {
			return true
		}
	}
	return ending != ".txt" && len(folders) > 0 && (strings.HasPrefix(folders[len(folders)-1], ".") || among(" config conf settings ", folders[len(folders)-1]))
}

// Alike reports whether the same credentials are surely found under both names. A
// few rules hold only for files with a certain ending, and one only for settings.
func Alike(name, other string) bool {
	return isSettings(name) == isSettings(other) && path.Base(name) == path.Base(other)
}

// IsSettingsOrScript tells those from data sets, documents and installed packages,
// which code needs as they are. Name is the path from the root. Head gives the
// file's first bytes, and is called only if the name leaves it open.
func IsSettingsOrScript(name string, size int64, head func() []byte) bool {
	folders, base, ending := parts(name)
	switch {
	case slices.ContainsFunc(folders, func(folder string) bool { return among(packageFolders, folder) }):
		return false
	case among(scriptEndings, ending) || isSettings(name) || strings.HasPrefix(base, "dockerfile"):
		return true
	case ending != "" && !among(eitherEndings, ending) || size > maxEither:
		return false
	}
	start := bytes.TrimLeft(head(), "\ufeff \t\r\n")
	if bytes.HasPrefix(start, []byte("#!")) {
		return true
	}
	words := slices.Concat(folders, strings.FieldsFunc(base, func(r rune) bool { return r < 'a' || r > 'z' }))
	return !slices.ContainsFunc(words, func(word string) bool { return among(dataWords, word) }) &&
		(ending == "" || !bytes.HasPrefix(start, []byte("[")))
}
