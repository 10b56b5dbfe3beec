package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/joho/godotenv"
	"golang.org/x/net/http/httpguts"
)

const (
	// maxValue is about the most that servers take in one header.
	maxValue = 16 << 10
	// commandTimeout leaves time for a secret manager's round trips.
	commandTimeout = 15 * time.Second
)

// read gets the value from its source.
func (s Spec) read(ctx context.Context, name string, environ []string) (string, error) {
	var value string
	var err error
	switch variable := cmp.Or(s.Env, name); {
	case len(s.Command) > 0:
		value, err = runCommand(ctx, s.Command, environ)
	case s.File != "":
		var data []byte
		data, err = os.ReadFile(s.File)
		value = string(data)
	case s.Dotenv != "":
		value, err = readDotenv(s.Dotenv, variable)
	default:
		if value = Getenv(environ, variable); value == "" {
			err = fmt.Errorf("the server has no variable %s; set it, or name a file or a command in the config", variable)
		}
	}
	switch value = strings.TrimSpace(value); {
	case err != nil:
		return "", err
	case value == "":
		return "", errors.New("its source is empty; put the value there")
	case len(value) > maxValue || !httpguts.ValidHeaderFieldValue(value):
		return "", errors.New("the value cannot go in a header; it must be one line of at most 16 KiB")
	}
	return value, nil
}

// Getenv returns a variable from a list of NAME=value entries.
func Getenv(environ []string, name string) string {
	for _, entry := range slices.Backward(environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func readDotenv(path, variable string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	values, err := godotenv.UnmarshalBytes(data)
	if err != nil {
		// The parser's own error quotes the file.
		return "", fmt.Errorf("%s is not a valid .env file; each line must be NAME=value", path)
	}
	if values[variable] == "" {
		return "", fmt.Errorf("%s does not set %s; add it, or name another variable with env", path, variable)
	}
	return values[variable], nil
}

// runCommand discards the command's stderr, which could hold a value that the
// scrubber does not know yet.
func runCommand(ctx context.Context, argv, environ []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = slices.DeleteFunc(append([]string{}, environ...), func(entry string) bool {
		return strings.HasPrefix(entry, ownPrefix)
	})
	cmd.WaitDelay = time.Second
	var out boundedText
	cmd.Stdout = &out
	// A password manager may leave an agent behind that holds the pipe open.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("running %s: %w; run it as the server's user to see why", argv[0], err)
	}
	return string(out), nil
}

// boundedText keeps enough of what is written to tell that it is too long.
type boundedText []byte

func (b *boundedText) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 2*maxValue-len(*b))]...)
	return len(p), nil
}
