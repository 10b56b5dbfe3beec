package tools

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
)

func TestFetchOutcomes(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example"}, Limits: policy.Limits{Download: 1000}})
	r.serves("/new", "here")
	r.serves("/empty", "")
	r.serves("/big", strings.Repeat("x", 1001))
	r.web.Handle("/old", http.RedirectHandler("/new", http.StatusFound))
	r.web.Handle("/away", http.RedirectHandler("http://b.example/", http.StatusFound))
	r.web.HandleFunc("/reset", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r.web.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		http.Error(w, `{"error": "slow down"}`, http.StatusTooManyRequests)
	})
	fetch := func(path string) Request { return request("fetch_url", with{"url": "http://a.example" + path}) }

	r.want(fetch("/old"), OK, "HTTP 200 OK from `http://a.example/new` (1 redirect", "```\nhere\n```")
	for phase := range r.want(fetch("/new"), OK).Meta.TimingUS {
		if !slices.Contains(audit.Phases(), phase) {
			t.Errorf("traces and audit show would leave out the phase %s", phase)
		}
	}
	r.want(fetch("/empty"), OK, "no text")
	r.want(fetch("/reset"), Failed, "Could not fetch")
	if meta := r.want(fetch("/busy"), Failed, "HTTP 429", "Retry-After: 120 seconds", "slow down").Meta; meta.RetryAfterMS != 120_000 {
		t.Errorf("meta is %+v", meta)
	}
	if meta := r.want(fetch("/big"), Limit, "download limit of 1000 B").Meta; meta.Limit != "download" {
		t.Errorf("meta is %+v", meta)
	}
	record := r.record(r.want(fetch("/away"), Denied, "--allow-host b.example"))
	if len(record.Destinations) != 2 || record.Rule != "default-deny" {
		t.Errorf("the record is %+v", record)
	}
}

func TestSlowDownloadStopsAtTheDeadline(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example"}, Timeout: units.Duration(200 * time.Millisecond)})
	r.web.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) {
		io.WriteString(w, "x")
		http.NewResponseController(w).Flush()
		<-req.Context().Done()
	})
	if meta := r.want(request("fetch_url", with{"url": "http://a.example/"}), Limit, "--timeout").Meta; meta.Limit != "time" {
		t.Errorf("meta is %+v", meta)
	}
}

func TestPagesComeFromOneDownloadAndJoinUp(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example"}})
	text := numbered(1, 2500)
	r.serves("/", text)
	var joined string
	pages := 0
	for next, more := int64(0), true; more; pages++ {
		result := r.want(request("fetch_url", with{"url": "http://a.example/", "start_index": next}), OK, fmt.Sprint(" of ", len([]rune(text))))
		page := fenced(result)
		if next, more = result.Meta.NextStartIndex, result.Meta.Truncated; more {
			page = strings.TrimSuffix(page, "\n")
		}
		joined += page
	}
	if joined != text || pages < 3 || r.boxes != 1 {
		t.Errorf("%d pages from %d boxes made %d bytes of %d", pages, r.boxes, len(joined), len(text))
	}
	r.want(request("fetch_url", with{"url": "http://a.example/", "start_index": 1_000_000}), OK, "nothing at start_index")
}

func TestCachedPageIsOnlyForItsSubjectItsRulesAndAWhile(t *testing.T) {
	profile := policy.Profile{AllowHost: []string{"a.example"}}
	r := newRig(t, profile)
	downloads := 0
	r.web.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		downloads++
		fmt.Fprintf(w, "the download is number %d", downloads)
	})
	first := request("fetch_url", with{"url": "http://a.example/"})
	next := request("fetch_url", with{"url": "http://a.example/", "start_index": 4})
	r.want(first, OK, "number 1")
	r.want(next, OK, "number 1")
	r.want(first, OK, "number 2")

	other := next
	other.Caller.Subject = "bob"
	r.want(other, OK, "number 3")
	narrowed := next
	narrowed.Caller.Hosts = []string{"b.example"}
	r.want(narrowed, Denied)
	r.want(next, OK, "number 2")

	r.now = r.now.Add(kept.Page.Life + time.Second)
	r.want(next, OK, "number 4")
	r.enforce(policy.Profile{})
	r.want(next, Denied)
}
