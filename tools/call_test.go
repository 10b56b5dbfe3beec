package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

func TestScopeAndProfileAreCheckedOnEveryCall(t *testing.T) {
	r := newRig(t, policy.Profile{}, policy.Profile{Name: "readers", Subjects: []string{"bob"}, Tools: []string{auth.ReadFile}})
	r.write("a.txt", "a")
	req := request("run_code", with{"code": "1"})

	req.Caller.Scopes = []string{auth.ReadFile}
	if rule := r.record(r.want(req, Denied, "--scope run_code")).Rule; rule != "scope" {
		t.Errorf("the rule is %q", rule)
	}
	r.record(r.Refuse(req, "the token lacks a scope"))

	req.Caller.Scopes, req.Caller.Subject = policy.Tools(), "bob"
	if record := r.record(r.want(req, Denied, "profiles.readers.tools")); record.Rule != "profile readers" || record.Profile != "readers" {
		t.Errorf("the record is %+v", record)
	}
	if listed := r.Definitions(req.Caller); len(listed) != 1 || listed[0].Name != "read_file" {
		t.Errorf("bob is offered %+v", listed)
	}

	req = request("run_code", with{"code": "1", "files": []string{"a.txt"}})
	req.Caller.Scopes = []string{auth.RunCode}
	r.want(req, Denied, "--scope read_file")
	if r.boxes > 0 {
		t.Fatalf("%d boxes were used", r.boxes)
	}
	req.Caller.Scopes = []string{auth.RunCode, auth.ReadFile}
	r.want(req, OK)
}

func TestStartIsOnRecordBeforeTheCodeRunsAndTheEndTellsTheStory(t *testing.T) {
	r := newRig(t, policy.Profile{})
	path := r.write("in.csv", "a,b")
	r.code = func(vmpool.Request) (vmpool.Report, error) {
		if !strings.Contains(r.auditText(), "the code") {
			t.Error("the code runs and is not on record")
		}
		return vmpool.Report{Warm: true, PeakMemory: 7, CPU: time.Second, Result: wire.Result{
			ExitCode: 3, Commands: []string{"ls"}, Written: []wire.File{{Path: "b.txt"}},
		}}, nil
	}
	result := r.want(request("run_code", with{"code": "the code", "files": []string{"in.csv"}}), Failed, "exit code 3")
	got := r.record(result)
	story := fmt.Sprint(got.Subject, got.TokenID, got.Tool, *got.ExitCode, got.Isolation, got.Commands, got.FilesRead, got.FilesWritten, got.Peak, got.Returned.Bytes)
	if want := fmt.Sprint("alice", "t1", "run_code", 3, "qemu", []string{"ls"}, []string{path}, []string{"b.txt"}, struct{ a, b, c, d int }{7, 1000, 0, 0}, len(result.Text)); story != want {
		t.Errorf("got %s\nwant %s", story, want)
	}
	if meta := result.Meta; *meta.ExitCode != 3 || !meta.Warm || meta.Isolation != "qemu" {
		t.Errorf("meta is %+v", meta)
	}
}

func TestWithoutTheAuditLogNothingRunsAndNothingLeaves(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		req.Call.Stdout.Write([]byte("the answer"))
		r.config.Audit.Close()
		return vmpool.Report{Result: wire.Result{Pictures: []wire.Picture{{MIME: "image/png"}}}}, nil
	}
	for range 2 {
		result := r.want(request("run_code", with{"code": "1"}), Error, "audit log")
		if strings.Contains(result.Text, "the answer") || len(result.Images) > 0 || r.boxes != 1 {
			t.Errorf("after %d boxes: %+v", r.boxes, result)
		}
	}
}

func TestFailuresShowOnlyWhatIsMeantForTheCaller(t *testing.T) {
	r := newRig(t, policy.Profile{})
	req := request("run_code", with{"code": "1"})
	for _, test := range []struct {
		report vmpool.Report
		err    error
		want   string
	}{
		{vmpool.Report{Isolation: "qemu"}, fmt.Errorf("%w: inner detail", vmpool.ErrBoxLost), "was not repeated"},
		{vmpool.Report{Isolation: "qemu"}, context.Canceled, "cancelled"},
		{vmpool.Report{Isolation: "qemu"}, fmt.Errorf("the disk is full: %w", syscall.ENOSPC), "the disk is full"},
		{vmpool.Report{}, errors.New("install qemu-system-x86"), "install qemu-system-x86"},
		{vmpool.Report{Result: wire.Result{Failure: "this image has no node"}}, nil, "has no node"},
	} {
		r.code = func(vmpool.Request) (vmpool.Report, error) { return test.report, test.err }
		result := r.want(req, Error, test.want)
		if r.record(result); strings.Contains(result.Text, "inner detail") || result.Meta.ExitCode != nil {
			t.Errorf("got %+v", result)
		}
	}
	r.code = func(vmpool.Request) (vmpool.Report, error) { panic("panic detail") }
	result := r.want(req, Error)
	if r.record(result); strings.Contains(result.Text, "panic") || !strings.Contains(r.log.String(), "panic detail") {
		t.Errorf("the result is %q, and the log %q", result.Text, r.log.String())
	}
}

func TestBusySaysWhenToRetry(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.admit = &vmpool.BusyError{Reason: "too many calls", RetryAfter: 2500 * time.Millisecond}
	result := r.want(request("run_code", with{"code": "1"}), Busy, "too many calls", "retry in 3s")
	if r.record(result); result.Meta.RetryAfterMS != 2500 || result.Meta.Isolation != "" || r.boxes > 0 {
		t.Errorf("meta is %+v", result.Meta)
	}
}

func TestSecretsValueReachesNoResultOrRecord(t *testing.T) {
	r := newRig(t, policy.Profile{Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.example"}}}})
	r.write("notes.txt", "the key is "+rigSecret+".")
	r.prints(rigSecret, "", vmpool.Report{})
	for _, result := range []Result{
		r.want(request("read_file", with{"path": "notes.txt"}), OK, "the key is REDACTED"),
		r.want(request("read_file", with{"path": "notes.txt", "max_length": 25}), OK, "the key is REDACTED"),
		r.want(request("read_file", with{"path": rigSecret}), Failed, "REDACTED"),
		r.want(request("run_code", with{"code": rigSecret}), OK, "REDACTED"),
	} {
		if strings.Contains(result.Text+r.auditText(), rigSecret[:8]) {
			t.Errorf("it is in the log or in:\n%s", result.Text)
		}
	}
}

func TestDescriptionsTellEachCallerItsOwnReachAndLimits(t *testing.T) {
	r := newRig(t, policy.Profile{Roots: []string{}}, policy.Profile{
		Name: "team", Subjects: []string{"bob"}, AllowHost: []string{"api.example", "*"}, Memory: 1 << 30, Image: "pip: scipy",
		Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.example"}}},
	})
	for subject, want := range map[string][3][]string{
		"alice": {{"no network", "30 seconds", "512 MiB", "cannot be used"}, {"no host", "--allow-host"}, {"No folder"}},
		"bob":   {{"scipy", "api.example", "KEY", "1 GiB", r.root}, {"the public web, and api.example", "asked first"}, {r.root}},
	} {
		for i, d := range r.Definitions(auth.Caller{Subject: subject, Scopes: policy.Tools()}) {
			for _, text := range want[i] {
				if !strings.Contains(d.Description, text) {
					t.Errorf("%s: %q is not in:\n%s", subject, text, d.Description)
				}
			}
			if d.ReadOnly != (i > 0) || d.OpenWorld != (i == 1 || i == 0 && subject == "bob") {
				t.Errorf("%s: %s is annotated %+v", subject, d.Name, d)
			}
		}
	}
}
