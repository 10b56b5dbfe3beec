package roots

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"cofferdam/internal/base/denylist"
	"cofferdam/internal/base/seam"
)

// selfRunningFiles are those that some program on the host obeys, or runs, without
// a person choosing to. `make reference` copies the list into the manual.
const selfRunningFiles = `
	*.git git~1 .gitconfig .gitmodules .config/git .githooks .husky .pre-commit-config.yaml
	lefthook.y*ml .lefthook* .hg .hgrc .svn .jj
	.mcp.json mcp.json mcp_config.json claude_desktop_config.json .claude .claude.json .codex
	.cursor .gemini .windsurf .codeium .continue .roo .kiro .amazonq .opencode opencode.json* .aider.conf.yml
	.vscode *.code-workspace .devcontainer .devcontainer.json .idea .zed .config/Code .config/zed
	.vim .vimrc .exrc .nvimrc .nvim.lua .config/nvim .emacs .emacs.d .dir-locals.el
	.envrc .direnv .config/direnv mise.toml .mise.toml mise.local.toml .mise.local.toml
	.profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases
	.zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .login .config/fish
	.xinitrc .xprofile .xsession .xsessionrc .pam_environment .tmux.conf .gdbinit .lldbinit .Rprofile
	.config/autostart .config/systemd .config/environment.d .local/share/systemd .local/bin
	sitecustomize.py usercustomize.py site-packages/*.pth .yarnrc .yarnrc.yml .pnpmfile.cjs .cargo/config*
	.github/workflows .gitlab-ci.yml .circleci cofferdam.toml
	Library/LaunchAgents Library/LaunchDaemons Application?Support/Code Application?Support/Cursor
	Application?Support/Claude AppData/Roaming/Code AppData/Roaming/Cursor AppData/Roaming/Claude
	Start?Menu/Programs/Startup profile.ps1 *_profile.ps1 .wslconfig .lima`

var selfRunning = sync.OnceValue(func() []denylist.Pattern {
	var patterns []denylist.Pattern
	for _, text := range strings.Fields(selfRunningFiles) {
		patterns = append(patterns, denylist.NewPattern(text, "/**/"+text))
	}
	return patterns
})

const allowWriteCure = "a person can make this change by hand, or name the path in `allow_write` under [files] in cofferdam.toml"

// Judge decides whether path may come to hold after. It does not look at what is
// there now: Inspect does.
//
// It does not cover a file that runs because something else names it, as a
// Makefile, a test, or a script to which a hook is a link.
func (w *Writer) Judge(path string, after State) error {
	if err := w.judge(path, after); err != nil {
		return w.about(path, err)
	}
	return nil
}

func (w *Writer) judge(path string, after State) error {
	top, inside := w.l.holding(path)
	switch {
	case !inside || path != filepath.Clean(path):
		return w.outside()
	case slices.Contains(w.Folders(), path):
		return denial("outside-writable", "a writable folder cannot itself be replaced, moved or removed")
	case w.restoring:
		return nil
	case !utf8.ValidString(path + after.Target):
		return notUTF8()
	case strings.Contains(denylist.Fold(relative(path, top)), DraftPrefix):
		return invalid("names with " + DraftPrefix + " in them are kept for the server's drafts; choose another")
	case after.Mode&^fs.ModePerm != 0:
		return setuidDenial()
	}
	if err := w.judgeName(path, after.Type); err != nil {
		return err
	}
	if err := w.judgeRepository(path, top, after.Type); err != nil {
		return err
	}
	if after.Type == Link {
		return w.judgeLink(path, after.Target)
	}
	return nil
}

// judgeName goes by the name alone, as any file system might read it.
func (w *Writer) judgeName(path string, what Type) error {
	// HFS+ ignores these characters, and so does a person reading a form.
	folded := denylist.Fold(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, path))
	if slices.ContainsFunc(w.l.own.paths, func(own string) bool { return within(folded, denylist.Fold(own)) }) {
		return ownWriteDenial()
	}
	if err := w.l.judgeWindowsNames(path); err != nil {
		return err
	}
	rules := w.l.guard.rules
	// A folder may be made on the way to a file that is allowed.
	if what == Folder && leadsTo(rules.allowWrite, folded) != "" {
		return nil
	}
	for _, p := range selfRunning() {
		if covers(p, folded) && !w.allowedByName(folded, &p) && !seam.Off("self-running") {
			return selfRunningDenial("`" + p.Text + "`")
		}
	}
	// An exception for reading is not one for writing.
	readable := rules.judge(folded).DeniedBy == ""
	rules.Allow = nil
	if by := rules.judge(folded).DeniedBy; by != "" && (!readable || !w.allowedByName(folded, nil)) {
		return denial("deny-list", "the path matches `%s` on the list of credential and private files; "+
			"a person can make this change by hand, or name the path in both `allow` and `allow_write` under [files] in cofferdam.toml", by)
	}
	return nil
}

// covers reports whether p matches a folded path, or a folder above it.
func covers(p denylist.Pattern, folded string) bool {
	for ; len(folded) > 1; folded = path.Dir(folded) {
		if _, ok := denylist.Match([]denylist.Pattern{p}, folded); ok {
			return true
		}
	}
	return false
}

// allowedByName reports whether allow_write covers a path. To lift a rule of the
// self-running list, the entry must itself spell what that rule refuses, so that
// "src/**" does not open a repository's hooks below src.
func (w *Writer) allowedByName(folded string, rule *denylist.Pattern) bool {
	return slices.ContainsFunc(w.l.guard.rules.allowWrite, func(entry denylist.Pattern) bool {
		return covers(entry, folded) && (rule == nil || covers(*rule, entry.Glob))
	})
}

// leadsTo returns a pattern that names this folder on the way to something in it.
func leadsTo(patterns []denylist.Pattern, folded string) string {
	for _, p := range patterns {
		for glob := path.Dir(p.Glob); len(glob) > 1; glob = path.Dir(glob) {
			if strings.Trim(path.Base(glob), "*") != "" && doublestar.MatchUnvalidated(glob, folded) {
				return p.Text
			}
		}
	}
	return ""
}

// judgeRepository covers git's folder under any name. Git takes a folder with a
// HEAD for one, and obeys the config beside it.
func (w *Writer) judgeRepository(path, top string, what Type) error {
	if w.allowedByName(denylist.Fold(path), nil) && covers(denylist.NewPattern("", "/**/*.git"), denylist.Fold(path)) {
		return nil // judgeName has found it allowed by name
	}
	head := denylist.NewPattern("HEAD", "/**/HEAD")
	if (what == Regular || what == Link) && denylist.Fold(filepath.Base(path)) == "head" && !w.allowedByName(denylist.Fold(path), &head) {
		return selfRunningDenial("`HEAD`, which makes its folder a git repository,")
	}
	for dir := filepath.Dir(path); within(dir, top); dir = filepath.Dir(dir) {
		has := func(name string) bool {
			_, err := statusAt(unix.AT_FDCWD, filepath.Join(dir, name), unix.AT_SYMLINK_NOFOLLOW)
			return err == nil
		}
		if has("HEAD") && (has("commondir") || has("objects") && has("refs")) {
			return denial("self-running", "the path is inside git's own folder, whose config and hooks run by themselves; a person can make this change by hand")
		}
		if dir == top {
			break
		}
	}
	return nil
}

// judgeLink allows a link only to a place that could be written directly.
func (w *Writer) judgeLink(path, target string) error {
	leadsOut := denial("link", "a new link must be relative, with any `..` at its start, and lead to a place in the writable folders that may be changed")
	// After a name, ".." would go up from wherever that name leads.
	rest := target + "/"
	for strings.HasPrefix(rest, "../") || strings.HasPrefix(rest, "./") {
		_, rest, _ = strings.Cut(rest, "/")
	}
	if target == "" || filepath.IsAbs(target) || slices.Contains(strings.Split(rest, "/"), "..") {
		return leadsOut
	}
	// A link named .config would put all that is under its target at those paths.
	rules, folded := w.l.guard.rules, denylist.Fold(path)
	if leadsTo(slices.Concat(selfRunning(), rules.BuiltIn, rules.Deny), folded) != "" ||
		slices.ContainsFunc(w.l.own.paths, func(own string) bool { return within(denylist.Fold(own), folded) }) {
		return denial("link", "a link of that name would stand for a folder that holds credentials or files that run by themselves; make a real folder")
	}
	real, _, err := w.resolve(filepath.Join(filepath.Dir(path), target), true)
	if err != nil || w.judgeName(real, Regular) != nil {
		return leadsOut
	}
	return nil
}

func selfRunningDenial(what string) *Error {
	return denial("self-running", "the path matches %s on the list of files that run by themselves once written; %s", what, allowWriteCure)
}

func ownWriteDenial() *Error {
	return denial(ownFileDenial().Rule, "the server's own home, cache, token and secret files can never be changed, and no flag allows it")
}

func setuidDenial() *Error {
	return denial("setuid", "a file with a setuid or setgid bit can be neither made nor changed, and no flag allows it")
}

func notUTF8() *Error {
	return invalid("a name that is not UTF-8 cannot be put on record exactly; rename it first")
}

func (w *Writer) outside() *Error {
	folders := " (" + strings.Join(w.l.Paths(), ", ") + ")"
	if len(w.l.narrowedBy) > 0 {
		// These are in a caller's words, which Reason must not hold.
		folders = " as narrowed by " + strings.Join(w.l.narrowedBy, " and ")
	}
	return denial("outside-writable", "the path is outside the writable folders%s, or leaves them through a link; "+
		"to let a folder be changed, pass it as --write DIR or add it to `write` in cofferdam.toml", folders)
}
