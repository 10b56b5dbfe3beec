package pins

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/wire"
)

func tool(t *testing.T, text string) (listed wire.Tool) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &listed); err != nil {
		t.Fatal(err)
	}
	return listed
}

func TestAnyChangeWithholdsAToolUntilItIsTrustedAgain(t *testing.T) {
	const was = `{"name":"a","title":"T","description":"<d>","inputSchema":{"type":"object","maximum":9007199254740993},"annotations":{"readOnlyHint":false}}`
	key, steady := Key{"a/../profile", "notes"}, tool(t, `{"name":"b","inputSchema":{}}`)
	for old, c := range map[string]struct {
		now  string
		same bool
	}{
		`"a"`: {now: `"c"`}, `"T"`: {now: `"U"`}, `<d>`: {now: `<d> `}, `993`: {now: `992`}, `false`: {now: `true`},
		`"readOnlyHint":false`:                       {now: ``},
		`"type":"object","maximum":9007199254740993`: {now: ` "maximum":9007199254740993, "type":"\u006fbject"`, same: true},
	} {
		home := t.TempDir()
		server, command := Open(home), Open(home)
		pinned, now := []wire.Tool{tool(t, was), steady}, []wire.Tool{steady, tool(t, strings.Replace(was, old, c.now, 1))}
		offered := func() int {
			pin, err := server.Get(key)
			if err != nil {
				t.Fatal(err)
			}
			return len(pin.Offered())
		}
		if _, err := server.Get(key); !errors.Is(err, ErrUntrusted) || command.Trust(key, pinned, time.Now()) != nil || offered() != 2 {
			t.Fatalf("before and after trust: %v", err)
		}
		if news, err := server.Check(key, now); err != nil || (len(news) == 0) != c.same {
			t.Errorf("%s: the news is %v, %v", old, news, err)
		}
		for _, listed := range [][]wire.Tool{now, pinned} {
			if news, _ := server.Check(key, listed); len(news) > 0 || (offered() == 2) != c.same {
				t.Errorf("%s: later the news is %v, with %d offered", old, news, offered())
			}
		}
		if command.Trust(key, now, time.Now()) != nil || offered() != 2 {
			t.Errorf("%s: it is withheld after a new trust", old)
		}
	}
}

func TestAPinThatCannotBeReadOffersNothing(t *testing.T) {
	store, key := Open(t.TempDir()), Key{"default", "notes"}
	if err := store.Trust(key, nil, time.Now()); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{`{"version":2,"tools":3}`: "format 2", `{"tools":[]}`: "damaged", `{"version":1,"too`: "damaged"} {
		if err := os.WriteFile(store.path(key), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := store.Get(key); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAModelGetsOnlyWhatAPersonCanSee(t *testing.T) {
	listed := tool(t, `{"name":"a","title":"\u001b[2J","description":"x\udb40\udc41\nnotes_b (added)","inputSchema":{"properties":{"p\u202e":{"enum":["\u200b"]}}}}`)
	offered, err := Offer("notes", listed)
	shown := Change{Name: "a", Now: &listed}.Show("notes", false)
	if err != nil || strings.ContainsAny(offered.Title+offered.Description+string(offered.Schema)+shown, "\x1b\U000e0041\u202e\u200b") || strings.Contains(shown, "\nnotes_b") {
		t.Errorf("%v: %+v\n%s", err, offered, shown)
	}
	if offered.ReadOnly || !offered.Destructive || !strings.Contains(string(offered.Schema), `"type":"object"`) {
		t.Errorf("the defaults are not the careful ones: %+v", offered)
	}
	for _, text := range []string{`{"name":"a b","inputSchema":{}}`, `{"name":"a"}`, `{"name":"a","inputSchema":{"type":["string"]}}`, `{"name":"` + strings.Repeat("a", 59) + `","inputSchema":{}}`} {
		if _, err := Offer("notes", tool(t, text)); err == nil {
			t.Errorf("%s is offered", text)
		}
	}
}
