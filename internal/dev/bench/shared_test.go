//go:build bench

package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/valkeytest"
)

// TestSharedState prints the figures for shared state in docs/figures.md.
func TestSharedState(t *testing.T) {
	b := &bench{driver: gvisor}
	t.Run("time", func(t *testing.T) {
		// The guest's own time is left out: it varies by more than the store adds.
		outside := func(s subject, times *series) {
			s.settle()
			began := time.Now()
			guest := time.Duration(s.do(t, printOne).TimingUS["guest"]) * time.Microsecond
			times.add(time.Since(began) - guest)
		}
		report := newTable("A warm `print(1)`, outside its box: medians in ms", "`appendfsync`", "embedded", "shared", "added")
		for _, sync := range []string{"always", "everysec"} {
			embedded := b.start(t, "--pool", "1")
			shared := b.start(t, "--pool", "1", "--state", valkeytest.Start(t, "--appendfsync", sync).URL)
			var without, with series
			for range 5 * *rounds {
				outside(embedded, &without)
				embedded.settle()
				outside(shared, &with)
				shared.settle()
			}
			report.add(sync, without.median(), with.median(), with.median()-without.median())
			embedded.Stop(t)
			shared.Stop(t)
		}
		fmt.Print(report)
	})
	t.Run("requests", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "notes.txt")
		write(t, file, "low water\n")
		site, store := serve(t, map[string]string{"/page": "<p>low water"}), valkeytest.Start(t)
		s := b.start(t, filepath.Dir(file), "--allow-host", site.Listener.Addr().String(), "--sessions", "1", "--state", store.URL)
		report := newTable("Requests of the store", "tool", "in a session", "operations")
		for _, w := range []work{
			printOne,
			{"run_code", harness.Args{"session": "bench", "code": "print(1)"}, "\n1\n"},
			site.fresh("/page", "low water")(),
			{"read_file", harness.Args{"path": file}, "low water"},
		} {
			s.do(t, w)
			s.settle()
			report.add(w.tool, fmt.Sprint(w.args["session"] != nil), strings.Join(operations(t, store, func() { s.do(t, w) }), " "))
		}
		fmt.Print(report)
	})
}

// operations lists what is asked of the store during a call, but for replicas' heartbeats.
func operations(t *testing.T, store *valkeytest.Server, call func()) (names []string) {
	conn, lines, err := store.Send("MONITOR")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if !lines.Scan() || lines.Text() != "+OK" {
		t.Fatalf("MONITOR answered %q", lines.Text())
	}
	call()
	conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond)) // The last one follows the result.
	for lines.Scan() {
		// A line ends like "EVALSHA" "hash" "1" "key" "operation" …
		if _, script, found := strings.Cut(lines.Text(), `"EVALSHA" `); found {
			if name := strings.Trim(strings.Fields(script)[3], `"`); name != "beat" {
				names = append(names, name)
			}
		}
	}
	return names
}
