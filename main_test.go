package cofferdam_test

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain gives the examples the home and the token that their reader would have.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "cofferdam-example")
	if err == nil {
		if err = prepare(home); err == nil {
			m.Run()
		}
		err = errors.Join(err, os.RemoveAll(home))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func prepare(home string) error {
	bin, err := filepath.Abs(cmp.Or(os.Getenv("COFFERDAM_TEST_BIN"), "bin"))
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, "pool = 0\ndriver = %q\n", cmp.Or(os.Getenv("COFFERDAM_TEST_DRIVER"), "gvisor"))
	if err := os.WriteFile(filepath.Join(home, "cofferdam.toml"), config, 0o600); err != nil {
		return err
	}
	token, err := exec.Command(filepath.Join(bin, "cofferdam"), "token", "new", "--home", home).Output()
	if err != nil {
		return fmt.Errorf("%w; `make build` makes the programs that the examples need", err)
	}
	return errors.Join(os.Setenv("COFFERDAM_HOME", home), os.Setenv("COFFERDAM_TOKEN", strings.TrimSpace(string(token))),
		os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")))
}
