package roots

import (
	"os"
	"path/filepath"
	"slices"

	"cofferdam/internal/base/denylist"
)

// Used is what was read of a Set, in a form that can be stored, and held against
// another Set later. The zero value is nothing.
type Used struct {
	// Paths are absolute, with their links resolved. A folder stands for all below it.
	Paths []string `json:"paths,omitempty"`
	// Deny and Allow are the operator's patterns that they were read under.
	Deny  []string `json:"deny,omitempty"`
	Allow []string `json:"allow,omitempty"`
}

// Used says that these paths were read under the rules of s.
func (s *Set) Used(paths []string) Used {
	return Used{Paths: paths, Deny: globs(s.guard.rules.Deny), Allow: globs(s.guard.rules.Allow)}
}

// With returns both together, and changes neither. The Set that newer was read of
// must not lack anything of u. A path is left out if an earlier one stands for it.
func (u Used) With(newer Used) Used {
	if len(newer.Paths) == 0 {
		return u
	}
	all := Used{Paths: slices.Clone(u.Paths), Deny: newer.Deny, Allow: newer.Allow}
	listed := make(map[string]bool, len(u.Paths))
	for _, path := range u.Paths {
		listed[path] = true
	}
	last := ""
	for _, path := range newer.Paths {
		if last != "" && within(path, last) {
			continue
		}
		for last = path; !listed[last] && last != filepath.Dir(last); {
			last = filepath.Dir(last)
		}
		if !listed[last] {
			last, listed[path], all.Paths = path, true, append(all.Paths, path)
		}
	}
	return all
}

// Lacks returns a path of u that s does not let its holder read, or else nothing. It
// does not look into a folder: one is lacking once the deny list has grown stricter.
func (s *Set) Lacks(u Used) string {
	now := s.guard.rules
	stricter := !subset(globs(now.Deny), u.Deny) || !subset(u.Allow, globs(now.Allow))
	for _, path := range u.Paths {
		if _, within := s.holding(path); !within {
			return path
		}
		if !stricter {
			continue
		}
		if info, err := os.Lstat(path); err != nil || info.IsDir() || now.judge(path).DeniedBy != "" {
			return path
		}
	}
	return ""
}

func globs(patterns []denylist.Pattern) (all []string) {
	for _, p := range patterns {
		all = append(all, p.Glob)
	}
	return all
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(each string) bool { return !slices.Contains(all, each) })
}
