package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
)

func TestReadFileSaysWhichLinesItShows(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.write("a.txt", numbered(1, 100))
	for _, test := range []struct {
		with       with
		from, to   int
		line       string
		nextOffset int64
	}{
		{with{}, 1, 100, "Lines 1-100 of 100.\n", 0},
		{with{"head": 3}, 1, 3, "Lines 1-3 of 100. For more, call again with offset=4.", 4},
		{with{"tail": "2"}, 99, 100, "Lines 99-100 of 100.\n", 0},
		{with{"offset": 50, "limit": 2}, 50, 51, "offset=52.", 52},
		{with{"offset": 99, "limit": 5}, 99, 100, "Lines 99-100 of 100.\n", 0},
		{with{"offset": 11, "limit": 50, "max_length": 50}, 11, 15, "offset=16 and limit=45.", 16},
		{with{"offset": 101}, 1, 0, "past the end", 0},
	} {
		test.with["path"] = "a.txt"
		result := r.want(request("read_file", test.with), OK, test.line)
		if fenced(result) != numbered(test.from, test.to) || result.Meta.NextOffset != test.nextOffset || result.Meta.Truncated != (test.nextOffset > 0) {
			t.Errorf("%v: %+v\n%s", test.with, result.Meta, result.Text)
		}
	}
}

func TestPagesOfAFileJoinUp(t *testing.T) {
	r := newRig(t, policy.Profile{})
	lines, oneLine := numbered(1, 5000), strings.ReplaceAll(numbered(1, 5000), "\n", "日")
	r.write("lines.txt", lines)
	r.write("one.txt", oneLine)

	var joined string
	for next := int64(1); next > 0; {
		result := r.want(request("read_file", with{"path": "lines.txt", "offset": next}), OK)
		joined, next = joined+fenced(result), result.Meta.NextOffset
	}
	if joined != lines {
		t.Errorf("by offset, %d bytes became %d", len(lines), len(joined))
	}

	for name, want := range map[string]string{"lines.txt": lines, "one.txt": oneLine + "\n"} {
		joined = ""
		for next, more := int64(0), true; more; {
			result := r.want(request("read_file", with{"path": name, "start_index": next}), OK)
			page := fenced(result)
			if next, more = result.Meta.NextStartIndex, result.Meta.Truncated; more {
				page = strings.TrimSuffix(page, "\n")
				if !strings.Contains(result.Text[:300], fmt.Sprintf("start_index=%d.", next)) || len(result.Text) > reply.DefaultBytes {
					t.Fatalf("%d bytes that open with:\n%.300s", len(result.Text), result.Text)
				}
			}
			joined += page
		}
		if joined != want {
			t.Errorf("%s by start_index: %d bytes became %d", name, len(want), len(joined))
		}
	}
}

func TestFolderIsListedInPagesWithoutABox(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.write(".env", "KEY=1")
	for i := range 1000 {
		r.write(fmt.Sprintf("file-number-%04d", i), "")
	}
	var joined string
	for next := int64(1); next > 0; {
		result := r.want(request("read_file", with{"path": r.root, "offset": next}), OK, "1000 items")
		joined, next = joined+fenced(result), result.Meta.NextOffset
	}
	if strings.Count(joined, "file-number-") != 1000 || strings.Contains(joined, ".env") || r.boxes > 0 {
		t.Errorf("%d boxes listed:\n%.300s", r.boxes, joined)
	}
	if got := fenced(r.want(request("read_file", with{"path": ".", "tail": 1, "start_index": 5}), OK)); got != "number-0999\t0 B\n" {
		t.Errorf("the tail is %q", got)
	}
}

func TestReadFileOutcomes(t *testing.T) {
	r := newRig(t, policy.Profile{})
	outside := t.TempDir()
	os.WriteFile(filepath.Join(outside, "there"), nil, 0o600)
	r.write("Shot 1\u202fPM.txt", "shot")
	r.write("report.txt", "report")
	r.write("a.bin", "\x7fELF\x02\x01\x01\x00\x00\x00\x00")

	there := r.want(request("read_file", with{"path": filepath.Join(outside, "there")}), Denied, "outside-roots", "DIR")
	other := r.want(request("read_file", with{"path": filepath.Join(outside, "other")}), Denied)
	if strings.Replace(other.Text, "/other", "/there", 1) != there.Text || r.record(there).Rule != "outside-roots" {
		t.Errorf("a denial tells what exists:\n%s\n%s", there.Text, other.Text)
	}
	r.want(request("read_file", with{"path": "absent"}), Failed, "no such file")
	r.want(request("read_file", with{"path": "Shot 1 PM.txt"}), OK, "shot")
	r.want(request("read_file", with{"path": "a.bin"}), Failed, "11 B", "cannot be shown")
	r.want(request("read_file", with{"path": "report.txt", "encoding": "klingon"}), Invalid, "klingon")
}

func TestClientRootsNarrowAndFailClosed(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.write("a.txt", "a")
	req := request("read_file", with{"path": filepath.Join(r.root, "a.txt")})
	for _, test := range []struct {
		roots []string
		err   error
		want  Outcome
		says  string
	}{
		{nil, nil, OK, ""},
		{[]string{"file://" + r.root}, nil, OK, ""},
		{[]string{"file://" + t.TempDir()}, nil, Denied, "named by the client have none in common"},
		{nil, errors.New("no answer"), Error, "did not list them"},
	} {
		req.ClientRoots = func(context.Context) ([]string, error) { return test.roots, test.err }
		r.want(req, test.want, test.says)
	}
}
