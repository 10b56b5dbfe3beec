package view

import (
	"reflect"
	"strings"
	"testing"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

func TestWhatWasSentIsSummedByHost(t *testing.T) {
	var sent Sent
	add := func(event audit.Event, id string, secrets []string, to ...audit.Destination) {
		e := entry(event, id)
		e.SecretsUsed, e.Destinations = secrets, to
		sent.Add(e)
	}
	allowed := func(host, method, secrets string, bytes int64, count int) audit.Destination {
		return audit.Destination{Host: host, Method: method, Secrets: secrets, BytesSent: bytes, Count: count, Decision: audit.Allowed}
	}
	add(audit.EventAsked, "1", nil, allowed("api", "GET", "", 100, 0))
	add(audit.EventCall, "1", []string{"KEY"}, allowed("api", "POST", "KEY", 1000, 3), allowed("docs", "GET", "", 50, 0),
		audit.Destination{Host: "refused", Method: "GET", Decision: audit.Denied},
		audit.Destination{Host: "capped", Method: "PUT", Decision: audit.Denied, BytesSent: 70})
	// These two records do not say which request had the secret.
	add(audit.EventCall, "2", []string{"ONE"}, allowed("api", "GET", "", 1, 0))
	add(audit.EventCall, "3", []string{"KEY"}, allowed("api", "", "", 1, 0), allowed("docs", "GET", "", 1, 0))
	want := []Host{
		{Host: "api", Calls: 3, Requests: 6, Methods: []string{"GET", "POST"}, BytesSent: 1102, Secrets: []string{"KEY", "ONE"}, MaybeSecrets: []string{}},
		{Host: "capped", Calls: 1, Requests: 1, Methods: []string{"PUT"}, BytesSent: 70, Secrets: []string{}},
		{Host: "docs", Calls: 2, Requests: 2, Methods: []string{"GET"}, BytesSent: 51, Secrets: []string{}, MaybeSecrets: []string{"KEY"}},
	}
	if got := sent.Hosts(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if table := strings.Join(strings.Fields(SentTable(want)), " "); !strings.HasSuffix(table, "GET, POST KEY, ONE capped 1 1 70 B PUT - docs 2 2 51 B GET KEY?") {
		t.Errorf("the table is %s", table)
	}
}

func TestAHostStaysInItsColumn(t *testing.T) {
	hostile := strings.Repeat("a", 200) + "\t9\nFORGED \x1b[2J\u202e.end"
	lines := strings.Split(SentTable([]Host{{Host: hostile, Methods: []string{hostile[195:]}, Secrets: []string{hostile[195:]}}}), "\n")
	if len(lines) != 3 || strings.ContainsFunc(lines[1], neutralize.Invisible) || !strings.HasPrefix(lines[1], `"aaa`) || strings.Count(lines[1], ".end") != 3 {
		t.Errorf("printed %q", lines)
	}
}
