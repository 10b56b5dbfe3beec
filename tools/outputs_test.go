package tools

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// leaves has code leave one file in out/, and returns the link to it.
func (r *rig) leaves(name, content string, arguments with) Link {
	r.Helper()
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		file := must(req.Call.Save(name))
		io.WriteString(file, content)
		return vmpool.Report{}, file.Close()
	}
	arguments["code"] = ""
	result := r.want(request("run_code", arguments), OK, "Kept 1 file from out/", "\tnot saved\tcofferdam://out/", "--output-dir")
	if len(result.Links) != 1 || result.Links[0].Size != int64(len(content)) {
		r.Fatalf("links: %+v", result.Links)
	}
	return result.Links[0]
}

func alice() auth.Caller { return request("", nil).Caller }

func TestALinkIsItsSubjectsForAWhile(t *testing.T) {
	r := newRig(t, policy.Profile{})
	link := r.leaves("sub/100% é#.txt", "hello", with{})
	if got := must(r.ReadOutput(t.Context(), alice(), link.URI)); got.Text != "hello" || got.Blob != nil || len(r.Outputs(alice())) != 1 {
		t.Errorf("read %+v", got)
	}
	if !strings.Contains(r.auditText(), `"tool":"read_output"`) {
		t.Error("the read is not on record")
	}
	r.want(request("read_output", with{"uri": link.URI}), Invalid, "no tool")

	bob, elsewhere := alice(), alice()
	bob.Subject, elsewhere.Issuer = "bob", "theirs"
	_, unknown := r.ReadOutput(t.Context(), alice(), link.URI+"x")
	wantMissing := func(caller auth.Caller) {
		t.Helper()
		if _, err := r.ReadOutput(t.Context(), caller, link.URI); !errors.Is(err, fs.ErrNotExist) || err.Error() != unknown.Error() || len(r.Outputs(caller)) > 0 {
			t.Errorf("%s: %v", caller.Identity(), err)
		}
	}
	wantMissing(bob)
	wantMissing(elsewhere)
	r.now = r.now.Add(kept.Output.Life)
	wantMissing(alice())
}

func TestALinkTakesTheAuthorityThatMadeItsFile(t *testing.T) {
	r := newRig(t, policy.Profile{})
	link := r.leaves("sums.csv", "1", with{"files": []string{r.write("payroll.csv", "1")}})
	noFiles, noCode, otherRoot := alice(), alice(), alice()
	noFiles.Scopes, noCode.Scopes, otherRoot.Roots = []string{auth.RunCode}, []string{auth.ReadFile}, []string{t.TempDir()}
	for _, caller := range []auth.Caller{noFiles, noCode, otherRoot} {
		if _, err := r.ReadOutput(t.Context(), caller, link.URI); err == nil || !strings.Contains(err.Error(), "Denied") || len(r.Outputs(caller)) > 0 {
			t.Errorf("%+v: %v", caller, err)
		}
	}
	must(r.ReadOutput(t.Context(), alice(), link.URI))
}

func TestReadingAPrivateResultMarksTheSubjectAgain(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"*"}, Trifecta: policy.TrifectaDeny})
	r.serves("/", "page")
	link := r.leaves("sums.csv", "1", with{"files": []string{r.write("payroll.csv", "1")}})
	r.now = r.now.Add(kept.Output.Life - time.Minute)
	must(r.ReadOutput(t.Context(), alice(), link.URI))
	r.now = r.now.Add(30 * time.Minute)
	fetch := request("fetch_url", with{"url": "http://site.example/"})
	r.want(fetch, Denied)
	r.now = r.now.Add(time.Hour)
	r.want(fetch, OK)
}

func TestOutputsAreCappedAndTextIsNeutralized(t *testing.T) {
	const maxBlobBytes, maxTextBytes = 4 << 20, 1 << 20
	r := newRig(t, policy.Profile{})
	read := func(uri string) Output { return must(r.ReadOutput(t.Context(), alice(), uri)) }
	page := r.leaves("page.html", "<b>\x1b[2J\u202e<|im_start|>", with{})
	if got := read(page.URI); page.MIME != "text/html" || got.MIME != "text/plain" || strings.ContainsAny(got.Text, "\x1b\u202e") || strings.Contains(got.Text, "<|im_start|>") {
		t.Errorf("%+v reads as %+v", page, got)
	}
	if got := read(r.leaves("sly.txt", "\x00\x1b[2J", with{}).URI); got.MIME != "application/octet-stream" {
		t.Errorf("bytes that are not neutralized are offered as %s", got.MIME)
	}

	long := strings.Repeat("né\n", maxBlobBytes/3)
	link := r.leaves("long.txt", long, with{})
	if text, note, _ := strings.Cut(read(link.URI).Text, "\n[Cut here"); len(text) > maxTextBytes || !strings.HasPrefix(long, text) || !strings.Contains(note, "?offset=0") {
		t.Errorf("%d bytes came, and then %q", len(text), note)
	}
	first := read(link.URI + "?offset=0").Blob
	if rest := read(link.URI + "?offset=4194304").Blob; len(first) != maxBlobBytes || !bytes.Equal(append(first, rest...), []byte(long)) {
		t.Errorf("the parts have %d and %d bytes", len(first), len(rest))
	}
	if _, err := r.ReadOutput(t.Context(), alice(), r.leaves("big.bin", "\x00"+long, with{}).URI); err == nil || !strings.Contains(err.Error(), "offset") {
		t.Errorf("a blob past the cap: %v", err)
	}
}

func TestFilesThatAreLostAreSaidToBe(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.prints("", "", vmpool.Report{Limit: wire.LimitTime})
	r.want(request("run_code", with{"code": ""}), Limit, "did not come back")
	r.write("big", strings.Repeat("x", 1<<20))
	r.want(request("run_code", with{"code": "", "files": []string{"big"}}), Limit, "still being copied")
	r.prints("", "", vmpool.Report{Limit: wire.LimitDisk, Result: wire.Result{Limit: wire.LimitDisk, Harvested: true, Written: []wire.File{{Path: "out/a"}}}})
	r.want(request("run_code", with{"code": ""}), Limit, "were not kept")
}
