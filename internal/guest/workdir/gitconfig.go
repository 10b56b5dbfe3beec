package workdir

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// Configure gives git the person's settings, in the file that ~/.gitconfig and a
// repository's own config both override. The first repository's hold wherever no other's do.
func (d *Dir) Configure(home string, all []wire.GitSettings) error {
	if len(all) == 0 || slices.Equal(all, d.settings) {
		return nil
	}
	d.settings = all
	files := map[string]string{"config": all[0].Config}
	for i, s := range all {
		if s.Config != all[0].Config {
			name := fmt.Sprint("repository-", i)
			// Once for the pattern, and once for the quotes.
			pattern := strings.NewReplacer(`\`, `\\\\`, "*", `\\*`, "?", `\\?`, "[", `\\[`, `"`, `\"`, "\n", "?").Replace(d.abs(s.Top))
			files[name], files["config"] = s.Config, files["config"]+fmt.Sprintf("[includeIf \"gitdir:%s/\"]\n\tpath = %s\n", pattern, name)
		}
	}
	folders := parents{top: home, owner: d.owner}
	defer folders.close()
	dir, err := folders.open(".config/git")
	if err != nil {
		return err
	}
	for name, text := range files {
		_ = unix.Unlinkat(dir, name, 0)
		fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Fchown(fd, d.owner.User, d.owner.Group), writeAll(fd, []byte(text)), unix.Close(fd)); err != nil {
			return err
		}
	}
	return nil
}
