package roots

import (
	"os"
	"slices"

	"cofferdam/internal/base/denylist"
)

// Withdrawn returns one of paths that was lets its holder read and s does not, if
// there is one. Paths are absolute, with their links resolved. It does not look
// into a folder: one counts as withdrawn once the deny list has grown stricter.
func (s *Set) Withdrawn(was *Set, paths []string) (path string, found bool) {
	now, before := s.guard.rules, was.guard.rules
	stricter := !subset(now.Deny, before.Deny) || !subset(before.Allow, now.Allow)
	for _, path := range paths {
		if _, within := s.holding(path); !within {
			return path, true
		}
		if !stricter {
			continue
		}
		if info, err := os.Lstat(path); err != nil || info.IsDir() || now.judge(path).DeniedBy != "" {
			return path, true
		}
	}
	return "", false
}

func subset(some, all []denylist.Pattern) bool {
	return !slices.ContainsFunc(some, func(p denylist.Pattern) bool { return !slices.Contains(all, p) })
}
