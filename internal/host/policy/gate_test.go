package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/state"
)

// A home makes gates as separate servers would: they share only a folder and a clock.
type home struct {
	*testing.T
	dir string
	now time.Time
}

func newHome(t *testing.T) *home {
	return &home{T: t, dir: t.TempDir(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (h *home) marks() state.Marks {
	return state.Embedded(h.dir, func() time.Time { return h.now }).Marks
}

func (h *home) gate(subject string, mode Trifecta) *Gate {
	return (&Grant{Profile: &Profile{Trifecta: mode}, Caller: auth.Caller{Issuer: "ours", Subject: subject}}).Gate(h.marks())
}

func (h *home) ok(err error) {
	h.Helper()
	if err != nil {
		h.Error(err)
	}
}

func (h *home) want(what string, got Decision, want Verdict) Decision {
	h.Helper()
	if got.Verdict != want || got.Rule == "" || want != Allow && got.Cure == "" {
		h.Errorf("%s: got %#v, want the verdict %d with a rule", what, got, want)
	}
	return got
}

func TestPrivateReadClosesTheOpenWebAsTheModeSays(t *testing.T) {
	for mode, want := range map[Trifecta]Verdict{"": AskFirst, TrifectaAsk: AskFirst, TrifectaDeny: Deny, TrifectaOff: Allow} {
		h := newHome(t)
		h.want("a fetch before", h.gate("alice", mode).Fetch(t.Context(), "a.example", false), Allow)
		h.want("code before", h.gate("alice", mode).Start(t.Context(), false), Allow)
		h.want("code with files", h.gate("alice", mode).Start(t.Context(), true), want)

		h.ok(h.gate("alice", TrifectaOff).ReadPrivate(t.Context()))
		d := h.want("a fetch after", h.gate("alice", mode).Fetch(t.Context(), "a.example", false), want)
		for _, cure := range []string{"cofferdam trifecta reset --subject alice", "an hour", "--allow-host a.example", "--trifecta off"} {
			if want != Allow && !strings.Contains(d.String(), cure) {
				t.Errorf("%q is not in %s", cure, d)
			}
		}
		h.want("code after", h.gate("alice", mode).Start(t.Context(), false), want)
		h.want("another subject", h.gate("bob", mode).Fetch(t.Context(), "a.example", false), Allow)
		namesake := h.gate("alice", mode)
		namesake.who.Issuer = "theirs"
		h.want("a namesake at another issuer", namesake.Fetch(t.Context(), "a.example", false), Allow)
	}
}

func TestPrivateReadLapsesAnHourAfterTheLast(t *testing.T) {
	h := newHome(t)
	g := h.gate("alice", TrifectaAsk)
	h.ok(g.ReadPrivate(t.Context()))
	h.now = h.now.Add(50 * time.Minute)
	h.ok(g.ReadPrivate(t.Context()))
	h.now = h.now.Add(time.Hour)
	h.want("an hour after", g.Fetch(t.Context(), "a.example", false), AskFirst)
	h.now = h.now.Add(2 * time.Second)
	h.want("just over an hour after", g.Fetch(t.Context(), "a.example", false), Allow)
}

func TestApprovedHostIsRememberedUntilThePrivateDataLapses(t *testing.T) {
	h := newHome(t)
	g := h.gate("alice", TrifectaAsk)
	h.ok(g.ReadPrivate(t.Context()))
	h.ok(g.Approve(t.Context(), g.Fetch(t.Context(), "a.example", false).Question))
	h.now = h.now.Add(time.Minute)
	h.ok(g.ReadPrivate(t.Context()))
	h.want("the approved host", h.gate("alice", TrifectaAsk).Fetch(t.Context(), "a.example", false), Allow)
	h.want("a name below it", g.Fetch(t.Context(), "x.a.example", false), AskFirst)
	h.want("the whole web", h.gate("alice", TrifectaAsk).Start(t.Context(), false), AskFirst)
	h.want("under deny", h.gate("alice", TrifectaDeny).Fetch(t.Context(), "a.example", false), Deny)

	h.now = h.now.Add(2 * time.Hour)
	h.ok(g.ReadPrivate(t.Context()))
	h.want("with new private data", g.Fetch(t.Context(), "a.example", false), AskFirst)
}

func TestUnlistedHostTakesApprovalInEveryMode(t *testing.T) {
	for mode, whenPrivate := range map[Trifecta]Verdict{TrifectaAsk: AskFirst, TrifectaDeny: Deny, TrifectaOff: Allow} {
		h := newHome(t)
		g := h.gate("alice", mode)
		h.ok(g.Approve(t.Context(), h.want("at first", g.Fetch(t.Context(), "a.example", true), AskFirst).Question))
		h.want("once approved", g.Fetch(t.Context(), "a.example", true), Allow)
		h.want("for another subject", h.gate("bob", mode).Fetch(t.Context(), "a.example", true), AskFirst)
		h.ok(g.ReadPrivate(t.Context()))
		h.want("after a private read, which that person did not know of", g.Fetch(t.Context(), "a.example", true), whenPrivate)
		h.now = h.now.Add(state.UnlistedFor + time.Second)
		h.want("the next day", g.Fetch(t.Context(), "a.example", true), AskFirst)
	}
}

func TestPrivateReplyClosesTheWebToRunningCodeUnlessApproved(t *testing.T) {
	h := newHome(t)
	g := h.gate("alice", TrifectaAsk)
	h.want("the start", g.Start(t.Context(), false), Allow)
	h.want("before the reply", g.Code("a.example"), Allow)
	h.ok(g.ReadPrivate(t.Context()))
	h.want("after the reply", g.Code("a.example"), Deny)

	approved := h.gate("alice", TrifectaAsk)
	h.ok(approved.Approve(t.Context(), approved.Start(t.Context(), false).Question))
	h.want("an approved start", approved.Start(t.Context(), false), Allow)
	h.ok(approved.ReadPrivate(t.Context()))
	h.want("approved code", approved.Code("a.example"), Allow)
	h.want("the next call", h.gate("alice", TrifectaAsk).Start(t.Context(), false), AskFirst)

	denied := h.gate("alice", TrifectaDeny)
	h.ok(denied.Approve(t.Context(), Ask{Kind: AskWeb, Private: true}))
	h.want("a start under deny", denied.Start(t.Context(), false), Deny)
	h.want("code under deny", denied.Code("a.example"), Deny)
}

func TestDamagedEntryFailsClosedUntilReset(t *testing.T) {
	for _, damage := range []string{"", `{"v":1,`, `{"v":2}`} {
		h := newHome(t)
		g := h.gate("alice", TrifectaAsk)
		h.ok(g.ReadPrivate(t.Context()))
		h.ok(os.WriteFile(must(filepath.Glob(filepath.Join(h.dir, "trifecta", "*.json")))[0], []byte(damage), 0o600))
		h.want("a fetch", g.Fetch(t.Context(), "a.example", false), Deny)
		code := h.gate("alice", TrifectaAsk)
		h.want("a start", code.Start(t.Context(), false), Deny)
		h.want("its code", code.Code("a.example"), Deny)

		// A crash can leave an empty file, which must not lock a subject out of its files.
		h.ok(g.ReadPrivate(t.Context()))
		h.want("after the next read", g.Fetch(t.Context(), "a.example", false), AskFirst)

		h.ok(os.WriteFile(must(filepath.Glob(filepath.Join(h.dir, "trifecta", "*.json")))[0], []byte(damage), 0o600))
		must(h.marks().Reset(t.Context(), "alice"))
		h.want("after a reset", g.Fetch(t.Context(), "a.example", false), Allow)
	}
}

func TestReadThatCannotBeRecordedIsAnError(t *testing.T) {
	h := newHome(t)
	h.ok(os.WriteFile(filepath.Join(h.dir, "trifecta"), nil, 0o600))
	if h.gate("alice", TrifectaAsk).ReadPrivate(t.Context()) == nil {
		t.Error("the read was let through")
	}
}

func TestAYesCoversOnlyWhatWasAsked(t *testing.T) {
	h := newHome(t)
	g := h.gate("alice", TrifectaAsk)
	if g.Approve(t.Context(), Ask{Private: true}) == nil {
		t.Error("a question of no kind was approved")
	}
	h.ok(g.Approve(t.Context(), h.want("a change", g.Change("one"), AskFirst).Question))
	h.want("that change", g.Change("one"), Allow)
	h.want("another change", g.Change("two"), AskFirst)
	h.want("the web", g.Start(t.Context(), true), AskFirst)
	h.want("that change in the next call", h.gate("alice", TrifectaAsk).Change("one"), AskFirst)
}

func TestABranchTakesAYesWhereFilesDoNot(t *testing.T) {
	h := newHome(t)
	g := (&Grant{Profile: &Profile{Writes: WritesAllow}}).Gate(h.marks())
	h.want("a change to files", g.Change("one"), Allow)
	asked := h.want("a branch", g.Branch("one"), AskFirst)
	if d := h.want("a no", g.Declined(asked.Question), Deny); d.Rule != "approval" {
		t.Errorf("a no is put down to %q", d.Rule)
	}
	h.ok(g.Approve(t.Context(), asked.Question))
	h.want("that branch", g.Branch("one"), Allow)
	h.want("another branch", g.Branch("two"), AskFirst)
}
