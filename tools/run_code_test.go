package tools

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

func TestRunCodeResultsReadPlainly(t *testing.T) {
	r := newRig(t, policy.Profile{})
	for _, test := range []struct {
		stdout, stderr string
		report         vmpool.Report
		want           string
	}{
		{"1\n", "", vmpool.Report{}, "Finished with exit code 0.\nstdout:\n```\n1\n```"},
		{"", "", vmpool.Report{}, "Finished with exit code 0. There was no output."},
		{"a", "b\n", vmpool.Report{Result: wire.Result{ExitCode: 1}}, "Failed with exit code 1.\nstdout:\n```\na\n```\nstderr:\n```\nb\n```"},
		{
			"1\n", "", vmpool.Report{Isolation: "process"},
			"Finished with exit code 0.\nIsolation: process. This ran in a jailed process on the host's kernel, not in a VM.\nstdout:\n```\n1\n```",
		},
	} {
		r.prints(test.stdout, test.stderr, test.report)
		if got := r.Call(t.Context(), request("run_code", with{"code": ""})).Text; got != test.want {
			t.Errorf("got:\n%s\nwant:\n%s", got, test.want)
		}
	}
}

func TestAFailureSaysWhereTheInputsWere(t *testing.T) {
	r := newRig(t, policy.Profile{})
	input := filepath.Join(r.root, "sales.csv")
	if err := os.WriteFile(input, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	call := request("run_code", with{"code": "", "files": []string{input}})
	if text := r.want(call, OK).Text; strings.Contains(text, "sales.csv") {
		t.Errorf("a success needs no hint:\n%s", text)
	}
	r.prints("", "FileNotFoundError\n", vmpool.Report{Result: wire.Result{ExitCode: 1}})
	r.want(call, Failed, "in the working directory, at paths such as `sales.csv`")
}

func TestPicturesAreNotLeftOutSilently(t *testing.T) {
	r := newRig(t, policy.Profile{})
	for n, want := range map[int]string{1: "Attached: 1 picture.", wire.MaxPictures: "the most for one call"} {
		r.prints("", "", vmpool.Report{Result: wire.Result{Pictures: make([]wire.Picture, n)}})
		r.want(request("run_code", with{"code": ""}), OK, want)
	}
}

func TestRunCodeGivesTheBoxItsProfilesLimits(t *testing.T) {
	limits := policy.Limits{CPU: units.Duration(time.Second), Disk: 2 << 20, Processes: 9, OpenFiles: 99, Output: 999}
	r := newRig(t, policy.Profile{Memory: 64 << 20, Image: "science", Limits: limits})
	var got vmpool.Request
	r.code = func(req vmpool.Request) (vmpool.Report, error) { got = req; return vmpool.Report{}, nil }
	r.want(request("run_code", with{"code": "x", "language": "bash", "stdin": "in", "timeout_seconds": "1.5"}), OK)
	run := got.Call.Job.Run
	if got.Shape != (vmpool.Shape{Image: "science", Memory: 64 << 20, Disk: 2 << 20}) || got.Timeout != 1500*time.Millisecond || got.CPU != time.Second ||
		got.Call.MaxOutput != 999 || run.Processes != 9 || run.OpenFiles != 99 || run.Language != "bash" || run.Stdin != "in" {
		t.Errorf("the box got %+v with %+v", got, run)
	}
	if run.Network != nil || len(run.Env)+len(got.Call.Sources) > 0 {
		t.Errorf("something was granted: %+v", run)
	}
}

func TestLongOutputKeepsBothEndsAndTheError(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.prints(numbered(1, 1_000_000), "ValueError: at last\n", vmpool.Report{Result: wire.Result{ExitCode: 1}})
	result := r.want(request("run_code", with{"code": ""}), Failed, "\nlínea 1\n", "\nlínea 1000000\n", "ValueError: at last", "use read_file on `cofferdam://log/")
	shown := strings.Count(fenced(result), "línea")
	if second := strings.Split(result.Text, "\n")[1]; !strings.Contains(second, string(reply.Count(1_000_000-shown, "line"))) {
		t.Errorf("%d lines are shown, and the second line is %q", shown, second)
	}
	if n := len(result.Text); n > reply.DefaultBytes || n < reply.DefaultBytes*9/10 || !result.Meta.Truncated || result.Meta.NextStartIndex != 0 {
		t.Errorf("%d bytes, with %+v", n, result.Meta)
	}

	r.prints(strings.Repeat("a", 89)+"\n", strings.Repeat("b", 9)+"\n", vmpool.Report{})
	if result := r.want(request("run_code", with{"code": "", "max_length": 100}), OK); result.Meta.Truncated {
		t.Errorf("100 characters did not fit in 100:\n%s", result.Text)
	}
}

func TestACutInOutputLeavesNoPartOfASecret(t *testing.T) {
	r := newRig(t, policy.Profile{Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.example"}}}})
	for _, copies := range []int{20, 2000} {
		r.prints(strings.Repeat(rigSecret+" ", copies), "", vmpool.Report{})
		for length := 150; length < 200; length += 7 {
			result := r.want(request("run_code", with{"code": "", "max_length": length}), OK, "left out")
			if strings.Contains(result.Text, rigSecret[:4]) || strings.Contains(result.Text, rigSecret[len(rigSecret)-4:]) {
				t.Fatalf("part of the secret is shown:\n%s", result.Text)
			}
		}
	}
}

func TestEachLimitIsNamedExplainedAndAlerted(t *testing.T) {
	r := newRig(t, policy.Profile{})
	for limit, advice := range map[wire.Limit]string{
		wire.LimitTime: "timeout_seconds", wire.LimitCPU: "limits.cpu", wire.LimitMemory: "--memory", wire.LimitProcesses: "limits.processes",
		wire.LimitDisk: "limits.disk", wire.LimitFiles: "limits.open_files", wire.LimitOutput: "limits.output",
	} {
		r.prints("so far\n", "", vmpool.Report{Limit: limit})
		result := r.want(request("run_code", with{"code": ""}), Limit, advice, "so far")
		record := r.record(result)
		if result.Meta.Limit != string(limit) || record.Limit != string(limit) || len(record.Alerts) != 1 || record.Alerts[0].Kind != audit.AlertLimit {
			t.Errorf("%s: %+v and %+v", limit, result.Meta, record)
		}
	}
}

func TestOutIsSavedUnderTheOutputFolder(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, policy.Profile{OutputDir: dir})
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		file := must(req.Call.Save("report.csv"))
		io.WriteString(file, "a,b")
		return vmpool.Report{}, file.Close()
	}
	result := r.want(request("run_code", with{"code": ""}), OK, "Saved 1 file from out/ in `"+dir)
	written := r.record(result).FilesWritten
	if len(written) != 1 || filepath.Dir(filepath.Dir(written[0])) != dir || string(must(os.ReadFile(written[0]))) != "a,b" {
		t.Fatalf("the record names %v", written)
	}
	if row := "out/report.csv\t3 B\t" + written[0] + "\t" + result.Links[0].URI + "\n"; !strings.Contains(result.Text, row) {
		t.Errorf("%q is not in\n%s", row, result.Text)
	}
}
