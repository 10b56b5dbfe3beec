package mask

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

const (
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	hexits  = "0123456789abcdef"
)

// madeUp returns a source of random values, so that no token is written out here.
func madeUp() func(alphabet string, n int) string {
	random := rand.New(rand.NewPCG(1, 2))
	return func(alphabet string, n int) string {
		value := make([]byte, n)
		for i := range value {
			value[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(value)
	}
}

func widen(text string, width int, bigEndian bool) []byte {
	var wide []byte
	for _, b := range []byte(text) {
		unit := make([]byte, width)
		if bigEndian {
			unit[width-1] = b
		} else {
			unit[0] = b
		}
		wide = append(wide, unit...)
	}
	return wide
}

func TestCredentialsAreReplaced(t *testing.T) {
	of := madeUp()
	for _, c := range []struct{ kind, name, before, value, after string }{
		{"github-pat", "a.py", `t = "`, "ghp_" + of(letters, 36), `"`},
		{"github-pat", "config", "url = https://", "ghp_" + of(letters, 36), "@github.com/a/b"},
		{"github-fine-grained-pat", "a.md", "(", "github_pat_" + of(letters, 22) + "_" + of(letters, 59), ")"},
		{"anthropic-api-key", "a.log", "key=", "sk-ant-api03-" + of(letters, 93) + "AA", ","},
		{"provider-key", ".mcp.json", `{"A": "`, "sk-ant-api03-" + of(letters, 40), `"}`},
		{"openai-api-key", "a.py", "'", "sk-proj-" + of(letters, 74) + "T3Blbk" + "FJ" + of(letters, 74), "'"},
		{"aws-access-token", "a.json", `"one\n`, "AKIA" + of("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16), `\n"`},
		{"aws-secret-key", "a.py", `aws_secret_access_key="`, of(letters, 20) + "/" + of(letters, 19), `")`},
		{"stripe-access-token", "a.js", "new Stripe(`", "sk_live_" + of(letters, 24), "`)"},
		{"slack-bot-token", "a.txt", "", "xoxb-" + of("123456789", 12) + "-" + of("123456789", 12) + "-" + of(letters, 24), ""},
		{"gcp-api-key", "a.html", "?key=", "AIza" + of(letters, 35), "&q=1"},
		{"gitlab-pat", "a.txt", " ", "glpat-" + of(letters, 20), " "},
		{"npm-access-token", "a.txt", "=", "npm_" + of(letters, 36), "\r\n"},
		{"datadog-access-token", "a.go", `datadogKey := "`, of(hexits, 40), `"`},
		{"jwt", "a.txt", "x ", "eyJ" + of(letters, 30) + ".eyJ" + of(letters, 900) + "." + of(letters, 43), " y"},
		{"url-password", "a.py", "postgres://app:", "hunter2", "@db.example.com:5432/x"},
		{"url-password", "a.py", "redis://:", "p@s$#1!", "@cache"},
		{"url-password", "a.py", "amqp://app:", "x7z", "@queue"},
		{"url-password", "a.json", `"https:\/\/me:`, of(letters, 12), `@example.com\/"`},
		{"url-password", "config", "https://", of(hexits, 40), ":x-oauth-basic@example.com"},
		{"connection-password", "a.java", "jdbc:postgresql://db/x?user=a&password=", "tr0ub4dor", `"`},
		{"git-extraheader", ".git/config", "\textraheader = AUTHORIZATION: basic ", base64.StdEncoding.EncodeToString([]byte("x-access-token:" + of(letters, 40))), "\n"},
		{"git-extraheader", ".git/config", `extraHeader = "PRIVATE-TOKEN: `, of(letters, 9), "\"\n"},
		{"authorization-header", "a.md", `curl -H "Authorization: Bearer `, of(letters, 32), `"`},
		{"generic-api-key", ".claude/settings.local.json", `"ACME_API_KEY": "`, of(letters, 32), `"`},
		{"generic-api-key", "deploy.sh", "export DB_PASSWORD=", of(letters, 16) + "!" + of(letters, 4), "\n"},
		{"private-key", "a.json", `{"k": "-----BEGIN PRIVATE` + ` KEY-----\n`, of(letters, 64), `\n-----END PRIVATE KEY-----\n"}`},
	} {
		text := c.before + c.value + c.after
		m := New([]byte(text), c.name)
		if len(m.Found) != 1 || m.Found[0].Kind != c.kind || text[m.Found[0].Start:m.Found[0].End] != c.value {
			t.Errorf("%s in %q: found %+v", c.kind, text, m.Found)
			continue
		}
		if again := Find(m.Shown, c.name); len(again) > 0 && c.kind != "private-key" {
			t.Errorf("%s: the stand-in in %q is taken for a credential", c.kind, m.Shown)
		}
		for _, form := range [][]byte{[]byte(text), widen(text, 2, false), widen(text, 2, true), widen(text, 4, false), widen(text, 4, true)} {
			wide := New(form, c.name)
			if got := bytes.ReplaceAll(wide.Shown, []byte{0}, nil); !bytes.Equal(got, m.Shown) {
				t.Errorf("%s, %d bytes wide: %q", c.kind, len(form)/len(text), got)
			}
			if back, err := wide.Restore(wide.Shown, c.name); err != nil || !bytes.Equal(back, form) {
				t.Errorf("%s is put back as %q, %v", c.kind, back, err)
			}
		}
	}
}

func TestLookalikesStay(t *testing.T) {
	of := madeUp()
	for _, text := range []string{
		"postgres://postgres:postgres@localhost/db", "https://user:password@example.com", "https://user:${TOKEN}@example.com",
		"f'mysql://{user}:{pw}@{host}'", "https://%s:%s@%s", "http://a:b@c", "ssh://git@example.com:22/a", "https://example.com:8080/@me", "https://a.com:80,me@b.com",
		"ghp_" + strings.Repeat("x", 36), "AKIAIOSFODNN7" + "EXAMPLE", "sk-ant-" + "your-api-key-goes-here", "task-" + of(letters, 40),
		"commit " + of(hexits, 40), "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE", "s.reconcileEveryNodeInTurn()",
		`"-----BEGIN PRIVATE` + ` KEY-----" opens a key, and "-----END PRIVATE KEY-----" closes it`, `cache_key = "` + of(hexits, 32) + `"`,
	} {
		if found := Find([]byte(text), "main.py"); len(found) > 0 {
			t.Errorf("%q is taken for %s", text, found[0].Kind)
		}
	}
}

func TestEveryRuleCompiles(t *testing.T) {
	rules := map[*rule]bool{}
	for _, list := range allKeywords().lists {
		for _, word := range list {
			if word.rule != nil {
				word.rule.compile.Do(word.rule.compileAll)
				rules[word.rule] = true
			}
		}
	}
	if len(rules) < 190 {
		t.Errorf("only %d rules were read", len(rules))
	}
}

func TestAWeakValueLeavesNoTraceInItsStandIn(t *testing.T) {
	for _, form := range []string{"postgres://app:%@db", "extraheader = Authorization: Basic %", "?password=%"} {
		one, other := strings.Replace(form, "%", "correct-horse-battery-staple1", 1), strings.Replace(form, "%", "another-horse-battery-staple2", 1)
		if a, b := New([]byte(one), "a"), New([]byte(other), "a"); !bytes.Equal(a.Shown, b.Shown) {
			t.Errorf("%q and %q differ", a.Shown, b.Shown)
		}
	}
}

func TestRangesAgreeWithTheWhole(t *testing.T) {
	of, random := madeUp(), rand.New(rand.NewPCG(3, 4))
	var text strings.Builder
	for text.Len() < 100<<10 {
		text.WriteString(of(letters+"     \n", random.IntN(3000)) + " ghp_" + of(letters, 36) + " https://me:" + of(letters, 9) + "@host\n-----BEGIN RSA PRIVATE" + " KEY-----\n")
		for range random.IntN(100) {
			text.WriteString(of(letters, 64) + "\n")
		}
		text.WriteString("-----END RSA PRIVATE KEY-----\n")
	}
	for _, data := range [][]byte{[]byte(text.String()), widen(text.String(), 2, false)} {
		want, view := New(data, "a.txt").Shown, NewView(bytes.NewReader(data), int64(len(data)), "a.txt")
		for range 40 {
			offset, got := random.IntN(len(data)), make([]byte, 1+random.IntN(200))
			n, err := view.ReadAt(got, int64(offset))
			if err != nil && !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], want[offset:min(offset+len(got), len(want))]) {
				t.Fatalf("at %d: %q, %v", offset, got[:n], err)
			}
		}
	}
}

func TestRestore(t *testing.T) {
	of := madeUp()
	first, second := "ghp_"+of(letters, 36), "ghp_"+of(letters, 36)
	old := "a = " + first + "\nb = " + second + "\ndev = pg://app:s3cret-one@db\nn = 1\nprod = pg://app:s3cret-two@db\n"
	m := New([]byte(old), "a.txt")
	shown := string(m.Shown)
	swap := func(text string, i, j int) string {
		lines := strings.SplitAfter(text, "\n")
		lines[i], lines[j] = lines[j], lines[i]
		return strings.Join(lines, "")
	}
	for name, c := range map[string]struct {
		edit func(string) string
		err  error
	}{
		"an edit between":    {edit: func(s string) string { return strings.Replace(s, "n = 1", "n = 22", 1) }},
		"tokens reordered":   {edit: func(s string) string { return swap(s, 0, 1) }},
		"one removed":        {edit: func(s string) string { return strings.SplitAfterN(s, "\n", 4)[3] }},
		"twins reordered":    {func(s string) string { return swap(s, 2, 4) + "\n" }, ErrAmbiguous},
		"a stand-in cut":     {func(s string) string { return strings.Replace(s, "xxx\n", "\n", 1) }, ErrUnknown},
		"out of its URL":     {func(s string) string { return strings.Replace(s, "dev = pg://", "dev = ", 1) }, ErrUncovered},
		"to another host":    {func(s string) string { return strings.Replace(s, "@db", "@elsewhere", 1) }, ErrUncovered},
		"with more after it": {func(s string) string { return strings.Replace(s, "xxx\n", "xxxA\n", 1) }, ErrUncovered},
		"passed off as PDF":  {func(s string) string { return "%PDF-" + s }, ErrUncovered},
	} {
		got, err := m.Restore([]byte(c.edit(shown)), "a.txt")
		if c.err != nil && err == nil || c.err == nil && (err != nil || string(got) != c.edit(old)) ||
			err != nil && !errors.Is(err, c.err) && !errors.Is(err, ErrAmbiguous) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
	line, _, _ := strings.Cut(shown, "\n")
	if _, err := (Masked{}).Restore([]byte(line), "b.txt"); !errors.Is(err, ErrUnknown) {
		t.Errorf("a stand-in from nowhere: %v", err)
	}
	if got, err := (Masked{}).Restore([]byte(line), "b.txt", m); err != nil || string(got) != "a = "+first {
		t.Errorf("a stand-in that has moved: %q, %v", got, err)
	}
	if got, err := New([]byte(line), "notes.md").Restore([]byte(line+"\nMASKED_WORDS"), "notes.md"); err != nil || string(got) != line+"\nMASKED_WORDS" {
		t.Errorf("a file about stand-ins: %q, %v", got, err)
	}
}

func TestSettingsAndScriptsAreToldFromData(t *testing.T) {
	for want, names := range map[bool]string{
		true: `.mcp.json .claude/settings.local.json .cursor/mcp.json .git/config .git/modules/a/config .git/logs/HEAD deploy.sh data/load.py
			docker-compose.override.yml local_settings.py app.toml.bak Makefile Dockerfile.dev .venv/pip.conf servers.json requirements.txt`,
		false: `users.csv events.jsonl data/users.json train.json notes.txt app.log app.db node_modules/a/config.json .venv/lib/site-packages/a.py`,
	} {
		for name := range strings.FieldsSeq(names) {
			if IsSettingsOrScript(name, 100, func() []byte { return []byte("{") }) != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
	if IsSettingsOrScript("tweets.json", 100, func() []byte { return []byte("\n[{") }) {
		t.Error("a list is taken for settings")
	}
}

// The crowded texts show the most that keywords can cost.
func BenchmarkFind(b *testing.B) {
	for name, unit := range map[string]string{
		"prose": "The keys of the task are in the context_of test_cases, at https://example.com/a.\n", "tokens": "-ey" + strings.Repeat("a", 20),
		"names": "test_1", "urls": "://", "keys": "-----BEGIN PRIVATE" + " KEY", "settings": "key=",
	} {
		data := bytes.Repeat([]byte(unit), 1<<20/len(unit))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				Find(data, "a.toml")
			}
		})
	}
}
