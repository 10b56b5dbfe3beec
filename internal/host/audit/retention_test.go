package audit

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

func TestRetentionDeletesOnlyWhatIsPastItsTime(t *testing.T) {
	home, l, clock := threeFiles(t)
	paths := files(t, home)
	oldest := read(t, paths[0])
	for _, step := range []struct {
		move   time.Duration
		oldest int64
	}{{87 * day, 1}, {2 * day, 4}, {0, 4}, {5 * day, 10}, {200 * day, 12}} {
		clock.move(step.move)
		must(t, l.expire())
		wantIntact(t, home, thisBoot)
		if got := everything(t, home)[0].Seq; got != step.oldest {
			t.Fatalf("the oldest line is #%d, want #%d", got, step.oldest)
		}
	}
	if last := everything(t, home)[0]; last.Event != EventRetention || !strings.Contains(last.Reason, "lines 10 to 11") {
		t.Errorf("the deletion is on record as %s", last.JSON)
	}

	// As if the server had been killed between signing and deleting.
	must(t, os.WriteFile(paths[0], oldest, 0o600))
	wantIntact(t, home, thisBoot)
	must(t, l.expire())
	if len(files(t, home)) != 1 {
		t.Errorf("left %v", files(t, home))
	}
}

func TestRetentionDoesNotCoverForARemoval(t *testing.T) {
	home, l, clock := threeFiles(t)
	removingFile(1)(t, home)
	clock.move(89 * day)
	must(t, l.expire())
	wantProblem(t, home, Trust{}, "#4 to #6 are missing")
}

func TestRetentionIsNotFooledByANameOrADate(t *testing.T) {
	home, l, _ := threeFiles(t)
	path, long := files(t, home)[0], time.Unix(0, 0)
	must(t, errors.Join(os.Chtimes(path, long, long), os.Rename(path, strings.Replace(path, "-2026-", "-2020-", 1)), l.expire()))
	replacing(0, 2, `"time":"2026`, `"time":"2020`)(t, home)
	must(t, l.expire())
	if len(files(t, home)) != 3 {
		t.Errorf("left %v", files(t, home))
	}
}
