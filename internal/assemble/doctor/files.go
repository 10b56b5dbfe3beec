package doctor

import (
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/auth"
	"cofferdam/internal/host/state"
)

// checkWritable says whether dir can be written, or made.
func checkWritable(dir, flag string) error {
	nearest := dir
	info, err := os.Stat(nearest)
	for errors.Is(err, fs.ErrNotExist) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(nearest, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written (%w); make it a folder of this user's, or choose another with %s", nearest, err, flag)
	}
	return nil
}

// checkKeys looks at a home that has been used, and leaves an unused one empty.
func (e Exam) checkKeys(ctx context.Context, r *Diagnosis) {
	if used, _ := os.ReadDir(e.Places.State); len(used) == 0 {
		return
	}
	issuer, err := auth.OpenIssuer(ctx, e.Places.State, state.Embedded(e.Places.State, time.Now), time.Now)
	r.judge("keys", err, Fail, "tokens can be signed and checked")
	token, missing := os.ReadFile(e.TokenFile)
	if err != nil || missing != nil {
		return
	}
	verifier, err := auth.NewVerifier(issuer, auth.OIDC{}, auth.Options{})
	if err == nil {
		_, err = verifier.Verify(ctx, strings.TrimSpace(string(token)))
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", e.TokenFile, err)
	}
	r.judge("token", err, Warn, e.TokenFile+" is valid")
}

// checkGuest compares the guest binary with the one that was built with this
// program. Without a digest it can tell only that it is a guest binary at all.
func checkGuest(path, digest string) error {
	const cure = "install cofferdam and cofferdam-guest from one build, side by side (`make install`, or the package)"
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w; %s", err, cure)
	}
	if info, err := buildinfo.ReadFile(path); err != nil || filepath.Base(info.Path) != "cofferdam-guest" {
		return fmt.Errorf("%s is some other program; %s", path, cure)
	}
	if digest != "" && fmt.Sprintf("%x", sha256.Sum256(content)) != digest {
		return fmt.Errorf("%s does not match this cofferdam; %s", path, cure)
	}
	return nil
}
