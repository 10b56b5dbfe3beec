//go:build soak

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
)

const (
	soakLogMiB = 64
	// soakSlowdown is the most that the hostile subject may multiply the median by.
	soakSlowdown = 3
)

// One well-behaved subject makes the soak's calls, one at a time, with no faults. It
// does so on two servers, and on the second a hostile subject does its worst throughout.
func TestSoakWithAHostileSubject(t *testing.T) {
	config := fmt.Sprintf("audit.max_size = '%dMiB'\n[profiles.hostile]\nsubjects = ['hostile']\nroots = ['ROOT']\nlimits.calls_per_minute = 30\n", soakLogMiB)
	medians := map[string]time.Duration{}
	for _, run := range []string{"alone", "beside the hostile subject"} {
		t.Run(run, func(t *testing.T) {
			k := newSoak(t, 1, config)
			f := newFlood(t, k.server)
			if run != "alone" {
				home := k.server.Home
				f.everything(home.Token(t, "--subject", "hostile"), home.Token(t, "--subject", "hostile", "--scope", "metrics"), soakDeepFolder(t, k.root))
			}
			k.round(t, 0, *soakCalls/5)
			f.end()

			slices.Sort(k.waits)
			medians[run] = k.waits[len(k.waits)/2]
			peak, logged := floodPeakMiB(t, k.server), len(k.server.Home.AuditText(t))
			t.Logf("%v at a median of %v; at most %d MiB of memory; %d KiB of audit log", k.tally, medians[run], peak, logged>>10)
			t.Logf("the flood got %v", f.counts())
			t.Logf("afterwards: %+v", k.census(t))
			if peak >= floodMemoryMiB || logged > soakLogMiB<<20 {
				t.Error("the memory or the log is over its cap")
			}
			if run != "alone" && f.counts()["4 MB: 429"] == 0 {
				t.Error("the flood never bit")
			}
			k.checkAudit(t)
			if out := k.server.Home.Run(t, "audit", "verify"); out.Code != 0 {
				t.Errorf("audit verify: %+v", out)
			}
		})
	}
	if alone, beside := medians["alone"], medians["beside the hostile subject"]; alone > 0 && beside > soakSlowdown*alone {
		t.Errorf("the median went from %v to %v", alone, beside)
	}
}

func soakDeepFolder(t *testing.T, root string) string {
	if err := os.MkdirAll(root+"/deep"+strings.Repeat("/d", 1500), 0o700); err != nil {
		t.Fatal(err)
	}
	return root + "/deep"
}

// stall returns a function that opens a connection, sends this much, and sits there.
func (f *flood) stall(sent string) func() {
	return func() {
		conn, err := new(net.Dialer).DialContext(f.ctx, "tcp", strings.TrimPrefix(f.server.Base, "http://"))
		if err != nil {
			return
		}
		defer conn.Close()
		defer context.AfterFunc(f.ctx, func() { conn.Close() })()
		io.WriteString(conn, sent)
		io.Copy(io.Discard, conn)
	}
}

// everything does all that one subject can to cost the server something. It has a
// token with the usual scopes, and one with none that calls a tool.
func (f *flood) everything(token, scopeless, deepFolder string) {
	const pause = 250 * time.Millisecond
	padding := `{"code":"` + strings.Repeat("\x7f", 64<<10) + `"}`
	deep := f.call("deep folder", token, "run_code", fmt.Sprintf(`{"code":"1","timeout_seconds":1,"files":[%q]}`, deepFolder))
	// Later on, most of these will be refused for the others' sake.
	f.senders.Go(deep)
	f.repeat(50, 5*time.Second, f.largeCall(token, "x"))
	f.repeat(50, 5*time.Second, f.largeCall(token, "\x7f"))
	f.repeat(8, pause, f.call("past its rate", token, "read_file", padding))
	f.repeat(8, pause, f.call("no scope", scopeless, "run_code", padding))
	f.repeat(4, pause, f.call("unknown tool", token, "nothing", padding))
	f.repeat(2, pause, f.call("many values", token, "run_code", `{"files":[`+strings.Repeat("{},", 30_000)+`{}]}`))
	f.repeat(2, pause, f.call("long path", token, "read_file", `{"path":"`+strings.Repeat("a/", 30_000)+`"}`))
	f.repeat(1, pause, deep)
	f.repeat(8, pause, f.post("tools/list", token, floodMessage("tools/list", ""), "Mcp-Protocol-Version", harness.Modern, "Mcp-Method", "tools/list"))
	f.repeat(8, pause, f.post("initialize", token, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+harness.Legacy+
		`","capabilities":{"experimental":{"x":[`+strings.Repeat("{},", 5000)+`{}]}}}}`))
	f.repeat(8, pause, f.post("forged token", token[:len(token)-6]+"AAAAAA", padding))
	head := "POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
	f.repeat(50, 5*time.Second, f.stall(head+"Authorization: Bearer "+token+"\r\nContent-Length: 30000\r\n\r\n{"))
	f.repeat(600, 5*time.Second, f.stall(head))
}

// repeat has this many senders each do something, again and again until the flood is
// ended. They pause, since they share the cores with the server.
func (f *flood) repeat(senders int, pause time.Duration, do func()) {
	for range senders {
		f.senders.Go(func() {
			for f.ctx.Err() == nil {
				do()
				select {
				case <-time.After(pause):
				case <-f.ctx.Done():
				}
			}
		})
	}
}
