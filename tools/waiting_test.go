package tools

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/dev/valkeytest"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/state/valkey"
)

func approver(subject string) questions.Person {
	return questions.Bearer(auth.Caller{Issuer: "ours", Subject: subject, TokenID: "t2", Scopes: []string{auth.Approve}}, questions.ByHTTP)
}

func writeRig(t *testing.T, others ...policy.Profile) *rig {
	r := newRig(t, policy.Profile{})
	r.enforce(policy.Profile{Write: []string{r.root}}, others...)
	r.restart("filesystem")
	return r
}

// writing is a call from a client that has no forms.
func (r *rig) writing(name, content string) Request {
	req := request("write_file", with{"path": filepath.Join(r.root, name), "content": content})
	req.CanAsk = false
	return req
}

// waits makes a call that must leave a question, and returns its ID.
func (r *rig) waits(req Request, texts ...string) string {
	r.Helper()
	result := r.want(req, Denied, texts...)
	if id := result.Meta.Question; id == "" || !strings.Contains(result.Text, "`cofferdam approve "+id) {
		r.Fatalf("the question %q is not in:\n%s", id, result.Text)
	}
	return result.Meta.Question
}

func (r *rig) says(id string, yes bool) {
	r.Helper()
	if err := r.Questions().Answer(r.Context(), approver("alice"), id, yes); err != nil {
		r.Fatal(err)
	}
}

func TestAYesFromOutsideWorksOnceForTheSameBytesAndLapses(t *testing.T) {
	r := writeRig(t)
	r.write("a", "old\n")
	req := r.writing("a", "new\n")
	id := r.waits(req, "cannot ask", "--writes allow")
	if r.waits(req) != id {
		t.Error("the same question has two IDs")
	}
	r.says(id, true)
	if err := r.Questions().Answer(t.Context(), approver("alice"), id, false); !errors.Is(err, questions.ErrAnswered) {
		t.Errorf("a second answer got %v", err)
	}
	r.waits(r.writing("a", "other\n"))
	asBob := req
	asBob.Caller.Subject = "bob"
	r.waits(asBob)
	r.write("a", "swapped\n")
	r.waits(req)

	r.write("a", "old\n")
	r.restart("filesystem")
	got := r.record(r.want(req, OK)).Approvals
	if len(got) != 1 || !got[0].Approved || got[0].By != "alice" || got[0].ByToken != "t2" || got[0].Way != "http" || got[0].QuestionID != id {
		t.Errorf("the record has %+v", got)
	}
	r.write("a", "old\n")
	r.says(r.waits(req), false)
	r.want(req, Denied, "declined")

	r.says(r.waits(req), true)
	r.now = r.now.Add(questions.AnswerLife)
	id = r.waits(req)
	r.now = r.now.Add(kept.Question.Life)
	if err := r.Questions().Answer(t.Context(), approver("alice"), id, true); !errors.Is(err, questions.ErrMissing) {
		t.Errorf("a late answer got %v", err)
	}
}

func TestEveryKindOfQuestionWaits(t *testing.T) {
	r := privateRig(t, policy.Profile{CodeNetwork: egress.ModePublic, Hosts: []egress.HostRule{{Pattern: "careful.example", Ask: []string{"GET"}}}})
	for want, req := range map[string]Request{
		"Private data could leak. Allow requests to `open.example`?\nThe URL has 24 characters: `/?d=1`": request("fetch_url", with{"url": "http://open.example/?d=1"}),
		"Private data could leak. Let this code reach any host on the public web?\n2 lines of python":    request("run_code", with{"code": "a\nb\n"}),
		"Allow GET to `careful.example`?\n`/x`, with no body.":                                           request("fetch_url", with{"url": "http://careful.example/x"}),
	} {
		req.CanAsk = false
		id := r.waits(req)
		if q := must(r.Questions().Get(t.Context(), approver("alice"), id)); q.Headline+"\n"+q.Size != want {
			t.Errorf("the question is %+v", q)
		}
		r.says(id, true)
		r.want(req, OK)
	}
	r.waits(request("fetch_url", with{"url": "http://careful.example/x"}))
}

func TestAFormAndAnotherViewCountOnce(t *testing.T) {
	r := writeRig(t)
	var req Request
	var form *Question
	open := func(name string) (id string) {
		req = r.writing(name, "x")
		req.CanAsk = true
		form = r.asked(req, "nowhere")
		return must(r.Questions().List(t.Context(), approver("alice")))[0].ID
	}
	cancelled := func() Request {
		req.Answer = &Answer{State: form.State}
		return req
	}

	id := open("a")
	result := r.want(cancelled(), Denied, "nobody answered", "cofferdam approve "+id)
	if record := r.record(result); result.Meta.Question != id || len(record.Approvals) > 0 || strings.Contains(r.auditText(), "declined") {
		t.Errorf("a cancel is on record as %+v", record)
	}
	r.says(id, true)
	req.Answer = nil
	r.want(req, OK)

	r.says(open("b"), true)
	form.Await(t.Context())
	r.want(cancelled(), OK)

	r.says(open("c"), false)
	r.want(answered(req, form, true), Denied, "declined")
	r.says(open("c"), true)
	r.want(answered(req, form, false), Denied, "declined")

	r.says(open("c"), true)
	r.want(req, OK)
	os.Remove(filepath.Join(r.root, "c"))
	r.want(answered(req, form, true), Denied, "answered before")

	id = open("c")
	if got := r.record(r.want(answered(req, form, true), OK)).Approvals[0]; got.Way != "form" || got.By != "alice" {
		t.Errorf("the record has %+v", got)
	}
	if err := r.Questions().Answer(t.Context(), approver("alice"), id, true); !errors.Is(err, questions.ErrMissing) {
		t.Errorf("an answer after the form's got %v", err)
	}
}

func TestWhoMaySeeAndAnswer(t *testing.T) {
	r := writeRig(t,
		policy.Profile{Name: "lead", Subjects: []string{"lead"}, Roots: []string{}, ApproveFor: []string{"alice"}},
		policy.Profile{Name: "other", Subjects: []string{"other"}, ApproveFor: []string{"bob"}},
		policy.Profile{Name: "admin", Subjects: []string{"admin"}, ApproveFor: []string{"*"}})
	r.write("a", "private")
	id := r.waits(r.writing("a", "x"))
	token := func(change func(*auth.Caller)) questions.Person {
		who := auth.Caller{Issuer: "ours", Subject: "alice", Scopes: []string{auth.Approve}}
		change(&who)
		return questions.Bearer(who, questions.ByHTTP)
	}
	for name, who := range map[string]questions.Person{
		"nobody": {}, "bob": approver("bob"), "bob's lead": approver("other"),
		"the agent":        token(func(c *auth.Caller) { c.Scopes = policy.Tools() }),
		"a namesake":       token(func(c *auth.Caller) { c.Issuer = "theirs" }),
		"a narrowed token": token(func(c *auth.Caller) { c.Roots = []string{t.TempDir()} }),
	} {
		listed, _ := r.Questions().List(t.Context(), who)
		if _, err := r.Questions().Get(t.Context(), who, id); err == nil || len(listed) > 0 || r.Questions().Answer(t.Context(), who, id, true) == nil {
			t.Errorf("%s can see or answer it", name)
		}
	}
	for _, who := range []questions.Person{approver("alice"), approver("lead"), approver("admin"), questions.Operator(questions.ByCommand)} {
		if q := must(r.Questions().Get(t.Context(), who, id)); !strings.Contains(q.Parts[0].Text, "-private") || len(must(r.Questions().List(t.Context(), who))) != 1 {
			t.Errorf("%+v sees %+v", who, q)
		}
	}
	r.config.Audit.Close()
	if r.Questions().Answer(t.Context(), approver("alice"), id, true) == nil || len(must(r.Questions().List(t.Context(), approver("alice")))) != 1 {
		t.Error("an answer that is not on record counts")
	}
}

func TestWaitingQuestionsAreBoundedForEachSubject(t *testing.T) {
	r := writeRig(t)
	asBob, approved := r.writing("bob", "x"), r.writing("first", "x")
	asBob.Caller.Subject = "bob"
	r.waits(asBob)
	r.says(r.waits(approved), true)
	most, last := kept.Question.PerOwner.Records, ""
	for i := range most + 3 {
		last = r.waits(r.writing(fmt.Sprint(i), "x"))
	}
	listed := must(r.Questions().List(t.Context(), approver("alice")))
	if len(listed) > most || listed[len(listed)-1].ID != last || len(must(os.ReadDir(r.home+"/questions"))) > most+1 || len(must(r.Questions().List(t.Context(), approver("bob")))) != 1 {
		t.Errorf("%d are listed", len(listed))
	}
	r.want(approved, OK)
}

func TestTheSharedStoreHasNothingOfAQuestionAndCannotAnswerIt(t *testing.T) {
	server := valkeytest.Start(t)
	shared := must(valkey.Open(t.Context(), valkey.Options{URL: server.URL, Home: t.TempDir(), Serves: true, PeerURL: func() string { return "" }, Now: time.Now}))
	defer shared.Close()
	r := writeRig(t)
	r.config.State, r.config.Sharing.Secret = new(shared.Store()), func(string) ([]byte, error) { return []byte("the replicas' key"), nil }
	r.restart("filesystem")
	req, owner := r.writing("telling-name", "telling content"), r.policy.For(alice()).Identity()
	r.says(r.waits(req), false)
	stored := must(shared.Docket(t.Context(), owner))
	if strings.Contains(stored, "telling") || !must(shared.SwapDocket(t.Context(), owner, stored, strings.Replace(stored, `"yes":false`, `"yes":true`, 1))) {
		t.Fatalf("the store has %s", stored)
	}
	id := r.waits(req)

	// Of those who race to answer, and then to use the yes, one of each wins.
	var answers, uses atomic.Int64
	var racing sync.WaitGroup
	for range 6 {
		racing.Go(func() {
			if r.Questions().Answer(t.Context(), approver("alice"), id, true) == nil {
				answers.Add(1)
			}
		})
	}
	racing.Wait()
	for range 6 {
		racing.Go(func() {
			if strings.Contains(r.Call(t.Context(), req).Text, "cofferdam undo") {
				uses.Add(1)
			}
		})
	}
	if racing.Wait(); answers.Load() != 1 || uses.Load() != 1 {
		t.Errorf("%d answers counted, and %d calls used the yes", answers.Load(), uses.Load())
	}
}
