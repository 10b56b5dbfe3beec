package roots

import (
	"context"
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestListingsHideWhatIsDenied(t *testing.T) {
	tr := newTree(t, "root/b", "root/a/z", "root/a/.env", "root/.env.example", "root/.ssh/config", "root/ID_RSA", "outside/file",
		"root/to-env -> a/.env", "root/to-outside -> ../outside", "root/to-a -> a", "root/loop -> .")
	tr.wantListing(tr.set("root"), ".", ".env.example a a/z b loop to-a")
	tr.wantListing(tr.guarded(allowAll(), nil, "root", "outside"), "$TOP/root",
		".env.example .ssh .ssh/config ID_RSA a a/.env a/z b loop to-a to-env to-outside")
}

func TestListingLines(t *testing.T) {
	tr := newTree(t, "root/dir/inner", "root/file", "root/link -> file", "root/broken -> gone", "root/two\nlines", "root/数据")
	tr.must(unix.Mkfifo(tr.path("root/pipe"), 0o600))
	f, err := tr.set("root").Open(".")
	tr.must(err)
	defer f.Close()
	entries, complete, err := f.List(t.Context())
	var got []string
	for _, e := range entries {
		got = append(got, e.String())
	}
	want := []string{"broken\t(broken link)", "dir/", "file\t9 B", "link\t9 B", "pipe\t(FIFO, socket or device)", "\"two\\nlines\"\t14 B", "数据\t11 B"}
	if !slices.Equal(got, want) || !complete || err != nil {
		t.Errorf("got %q, %v, %v\nwant %q", got, complete, err, want)
	}
}

func TestWalkStops(t *testing.T) {
	tr := newTree(t, "root/a/1", "root/a/2", "root/b/3")
	f, err := tr.set("root").Open(".")
	tr.must(err)
	defer f.Close()

	for budget, want := range map[int]int{1: 1, 3: 3, 4: 4, 5: 5, 6: 5} {
		visited := 0
		w := walk{lookup: f.set.lookup(), top: f.Path, left: budget, visit: func(Entry) bool { visited++; return true }}
		if err := w.folder(t.Context(), "", f.id); err != nil || visited != want || w.cut != (want < 5) {
			t.Errorf("with a budget of %d: visited %d, cut %v, %v", budget, visited, w.cut, err)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := f.Walk(ctx, func(Entry) bool { cancel(); return true }); !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling: %v", err)
	}
}
