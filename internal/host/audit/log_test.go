package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"cofferdam/internal/host/neutralize"
)

func TestMain(m *testing.M) {
	if home := os.Getenv(writerHome); home != "" {
		writeUntilKilled(home)
	}
	goleak.VerifyTestMain(m)
}

const thisBoot, nextBoot = "this boot", "next boot"

// A clock stands still at noon until it is moved.
type clock struct{ moved atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.moved.Load()))
}
func (c *clock) move(d time.Duration) { c.moved.Add(int64(d)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLog(t testing.TB, home string, config Config) *Log {
	t.Helper()
	if config.Now == nil {
		config.Now = new(clock).now
	}
	l, err := open(home, config, thisBoot)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// abandon ends a Log as a kill would, without its last sync.
func abandon(l *Log) {
	l.chain.closed.Store(true)
	_ = l.Close()
}

func sample(id string) Record {
	return Record{
		Call:    Call{CallID: id, Subject: "alice", TokenID: "t1", Tool: "run_code", Arguments: json.RawMessage(`{"code":"print(1)"}`)},
		Outcome: "ok", Isolation: "qemu", Returned: Returned{Text: "1"},
	}
}

func finish(t testing.TB, l *Log, n int) {
	t.Helper()
	for i := range n {
		must(t, l.Finish(sample(fmt.Sprint("call-", i))))
	}
}

func files(t testing.TB, home string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(home, "audit", "*.jsonl"))
	must(t, err)
	return paths
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

func entries(t testing.TB, r *Reader) (all []Entry) {
	t.Helper()
	must(t, r.Read(func(e Entry) error {
		all = append(all, e)
		return nil
	}))
	return all
}

func everything(t testing.TB, home string) []Entry { return entries(t, NewReader(home, Filter{})) }

func wantIntact(t testing.TB, home, boot string) Verdict {
	t.Helper()
	v, err := verify(place(home), Trust{}, boot)
	if err != nil || len(v.Problems) > 0 {
		t.Fatalf("verify: %v %q", err, v.Problems)
	}
	return v
}

func TestOnlyACallsEndHasAnOutcomeAndItHasEveryField(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	r := Record{Call: Call{CallID: "c"}, Outcome: "denied"}
	must(t, errors.Join(l.Started(t.Context(), r.Call), l.Asked(Question{Call: r.Call}), l.Finish(r)))
	l.Refused(Refusal{Kind: "token"})

	all := everything(t, home)
	if len(all) != 4 {
		t.Fatalf("%d lines, want 4", len(all))
	}
	for _, e := range all {
		var fields map[string]json.RawMessage
		must(t, json.Unmarshal(e.JSON, &fields))
		if _, has := fields["outcome"]; has != (e.Event == EventCall) {
			t.Errorf("a %s line: has an outcome = %v", e.Event, has)
		}
		if e.Event != EventCall {
			continue
		}
		for name := range strings.FieldsSeq("v time call_id subject token_id tool arguments exit_code isolation duration_ms peak prev hash") {
			if fields[name] == nil {
				t.Errorf("no %s", name)
			}
		}
		for name := range strings.FieldsSeq("commands files_read files_written destinations dns secrets_used alerts") {
			if string(fields[name]) != "[]" {
				t.Errorf("%s = %s, want []", name, fields[name])
			}
		}
	}
	for _, path := range append(files(t, home), place(home).key(), place(home).checkpoint()) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not private: %v", path, err)
		}
	}
}

func TestResultTextIsKeptOnlyOnRequest(t *testing.T) {
	const hashOfOne = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b"
	for keep, text := range map[bool]string{false: "", true: "1"} {
		home := t.TempDir()
		finish(t, openLog(t, home, Config{ResultText: keep}), 1)
		if got, want := everything(t, home)[0].Returned, (Returned{SHA256: hashOfOne, Bytes: 1, Text: text}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestNoArgumentsCanSpoilALine(t *testing.T) {
	for name, arguments := range map[string]string{
		"forged line":    "{\n\"code\":\"x\\n{\\\"v\\\":1,\\\"outcome\\\":\\\"ok\\\"}\"\n}",
		"forged seal":    `{"seq":9,"event":"break","prev":"0","hash":"0"}`,
		"not JSON":       "{\"a\":\n\x00\x1b[2J",
		"raw controls":   "{\"code\":\"\u009b2J\u202e\u2028\U000e0041\x7f\"}",
		"not UTF-8":      "{\"code\":\"\xff\xc0\"}",
		"lone surrogate": `{"code":"\ud800"}`,
		"deep":           strings.Repeat("[", 10000) + strings.Repeat("]", 10000),
		"none":           "",
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			r := sample("c")
			r.Arguments, r.Subject, r.Commands = json.RawMessage(arguments), arguments, []string{arguments}
			must(t, openLog(t, home, Config{}).Finish(r))

			line := bytes.TrimSuffix(read(t, files(t, home)[0]), []byte("\n"))
			if !utf8.Valid(line) || bytes.ContainsFunc(line, neutralize.Invisible) {
				t.Errorf("unsafe to print: %q", line)
			}
			if all := everything(t, home); len(all) != 1 || utf8.ValidString(arguments) && all[0].Subject != arguments {
				t.Errorf("read back %+v", all)
			}
			wantIntact(t, home, thisBoot)
		})
	}
}

func TestSecretsAndTokensStayOutOfEveryField(t *testing.T) {
	const secret = `s3cr"et-value`
	jwt := "eyJhbGciOiJFZERTQSJ9.eyJzdWIiOiJhIn0." + strings.Repeat("Sig-_", 17)
	for _, scrubbed := range []bool{true, false} {
		home, config := t.TempDir(), Config{ResultText: true}
		if scrubbed {
			config.Scrub = func(s string) string { return strings.ReplaceAll(s, secret, "[secret]") }
		}
		l := openLog(t, home, config)
		both := "a " + secret + " eyJx." + jwt + " z"
		r := sample("c")
		r.Arguments = json.RawMessage(`{"s3cr\"et-v\u0061lue":["` + jwt + `"]}`)
		r.Reason, r.Commands, r.Returned.Text = both, []string{both}, both
		r.Destinations, r.Alerts = []Destination{{URL: both}}, []Alert{{Detail: both}}
		must(t, errors.Join(l.Started(t.Context(), r.Call), l.Finish(r)))
		l.Refused(Refusal{Reason: strings.Repeat("x", maxRefusalField-8) + both})

		text := string(read(t, files(t, home)[0]))
		if strings.Contains(text, "s3cr") == scrubbed || strings.Contains(text, "Sig-_") {
			t.Errorf("with scrubbing %v: %s", scrubbed, text)
		}
		if got := everything(t, home)[1].Reason; scrubbed && got != "a [secret] eyJx.[token removed] z" {
			t.Errorf("the text around them became %q", got)
		}
	}
}

func TestCodeThatRanIsNeverAbridged(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	ran := sample("ran")
	ran.Arguments = json.RawMessage(`{"code":"` + strings.Repeat(" ", 1<<20) + `evil()"}`)
	idle := ran
	idle.Outcome, idle.Isolation = "busy", ""
	must(t, errors.Join(l.Started(t.Context(), ran.Call), l.Finish(ran), l.Finish(idle)))

	all := everything(t, home)
	if !bytes.Equal(all[0].Arguments, ran.Arguments) || !bytes.Equal(all[1].Arguments, ran.Arguments) {
		t.Error("the code that ran is not whole")
	}
	if len(all[2].JSON) > maxIdleArguments || !bytes.Contains(all[2].Arguments, []byte(hashOf(ran.Arguments))) {
		t.Errorf("a call that ran nothing took %d bytes", len(all[2].JSON))
	}
}

func TestRefusalsAreBoundedAndAllCounted(t *testing.T) {
	home, clock := t.TempDir(), new(clock)
	l := openLog(t, home, Config{Now: clock.now})
	for range 2 {
		clock.move(refusalInterval)
		for range 1000 {
			l.Refused(Refusal{Kind: "origin", Reason: strings.Repeat("x", 5000)})
		}
	}
	l.Refused(Refusal{Kind: "expired", Reason: "another kind"})
	l.Refused(Refusal{Kind: "origin", Reason: "another subject", Subject: "bob"})
	must(t, l.Close())

	listed, suppressed := 0, 0
	for _, e := range everything(t, home) {
		if suppressed += e.Suppressed; e.Reason != "" {
			listed++
		}
		if len(e.JSON) > 1000 {
			t.Fatalf("a refusal took %d bytes", len(e.JSON))
		}
	}
	if listed != refusalBurst+3 || listed+suppressed != 2002 {
		t.Errorf("%d listed and %d counted", listed, suppressed)
	}
}

func TestALogThatCannotBeWrittenSaysSoUntilItCan(t *testing.T) {
	for name, target := range map[string]func(place) string{"folder": place.folder, "checkpoint": place.checkpoint} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			l := openLog(t, home, Config{Sync: SyncAlways})
			finish(t, l, 1)
			path := target(place(home))
			must(t, errors.Join(os.Rename(path, path+".aside"), os.Symlink(path, path)))
			if err := l.Started(t.Context(), sample("c").Call); err == nil || !strings.Contains(err.Error(), "writable folder") {
				t.Fatalf("Start gave %v", err)
			}
			must(t, errors.Join(os.Remove(path), os.Rename(path+".aside", path)))
			finish(t, l, 1)
			if v := wantIntact(t, home, thisBoot); v.Lines != 2 {
				t.Errorf("%d lines, want 2", v.Lines)
			}
		})
	}
}

func TestAClosedLogRefuses(t *testing.T) {
	l := openLog(t, t.TempDir(), Config{})
	finish(t, l, 1)
	must(t, l.Close())
	if err := l.Finish(sample("late")); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

func TestSyncing(t *testing.T) {
	always := openLog(t, t.TempDir(), Config{Sync: SyncAlways})
	finish(t, always, 3)
	if c := always.chain.latest(); c.Synced != c.Head {
		t.Errorf("always: returned with %+v", c)
	}
	background := openLog(t, t.TempDir(), Config{})
	finish(t, background, 3)
	for deadline := time.Now().Add(time.Minute); background.chain.latest().Synced.Seq < 3; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("background: never synced")
		}
	}
}

func TestServersShareOneChain(t *testing.T) {
	const servers, callers, calls = 3, 4, 25
	home := t.TempDir()
	var wg sync.WaitGroup
	for _, mode := range [servers]SyncMode{SyncAlways, SyncBackground, SyncBackground} {
		wg.Go(func() {
			l, err := open(home, Config{RotateAt: 20000, Sync: mode}, thisBoot)
			if err != nil {
				t.Error(err)
				return
			}
			var running sync.WaitGroup
			for range callers {
				running.Go(func() {
					for range calls {
						if err := l.Finish(sample("c")); err != nil {
							t.Error(err)
						}
					}
					if v, err := verify(place(home), Trust{}, thisBoot); err != nil || len(v.Problems) > 0 {
						t.Errorf("verifying a live log: %v %q", err, v.Problems)
					}
				})
			}
			running.Wait()
			if err := l.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if v := wantIntact(t, home, thisBoot); v.Lines != servers*callers*calls || v.Files < 5 || len(v.Notes) > 0 {
		t.Errorf("%+v", v)
	}
}

func BenchmarkCall(b *testing.B) {
	for _, mode := range []SyncMode{SyncBackground, SyncAlways} {
		b.Run(string(mode), func(b *testing.B) {
			l, r := openLog(b, b.TempDir(), Config{Sync: mode}), sample("c")
			for b.Loop() {
				must(b, errors.Join(l.Started(b.Context(), r.Call), l.Finish(r)))
			}
		})
	}
}
