package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

// A Host is what went to one host. Its strings are as they were recorded.
type Host struct {
	Host      string   `json:"host"`
	Calls     int      `json:"calls"`
	Requests  int      `json:"requests"`
	Methods   []string `json:"methods"`
	BytesSent int64    `json:"bytes_sent"`
	Secrets   []string `json:"secrets_used"`
	// MaybeSecrets were used by a call that reached several hosts, and whose record does
	// not say for which.
	MaybeSecrets []string `json:"secrets_maybe_used,omitempty"`
	// Statements are the first maxStatements distinct ones. MoreStatements counts the
	// times that others were sent.
	Statements     []audit.Statement `json:"statements,omitempty"`
	MoreStatements int               `json:"more_statements,omitempty"`
}

// maxStatements bounds a summary of months.
const maxStatements = 1000

func (h *Host) addStatement(s audit.Statement) {
	switch i := slices.IndexFunc(h.Statements, func(known audit.Statement) bool { return known.Text == s.Text && known.Database == s.Database }); {
	case i >= 0:
		sum := &h.Statements[i]
		sum.Count, sum.Rows, sum.Error = sum.Count+s.Count, sum.Rows+s.Rows, cmp.Or(s.Error, sum.Error)
		sum.BytesSent, sum.BytesReceived = sum.BytesSent+s.BytesSent, sum.BytesReceived+s.BytesReceived
	case len(h.Statements) < maxStatements:
		h.Statements = append(h.Statements, s)
	default:
		h.MoreStatements += max(s.Count, 1)
	}
}

// Sent sums up what left the machine. The zero value is empty.
type Sent struct {
	hosts map[string]*Host
	// counted keeps a call that stopped for a question, and so has two records, from counting twice.
	counted map[[2]string]bool
}

// Left reports whether anything of a request may have gone out. One can be denied
// half way, as when it passes a host's cap.
func Left(d audit.Destination) bool { return d.Decision == audit.Allowed || d.BytesSent > 0 }

// Add takes an entry of any kind.
func (s *Sent) Add(e audit.Entry) {
	reached, unplaced := map[*Host]bool{}, slices.Clone(e.SecretsUsed)
	for _, d := range e.Destinations {
		carried := strings.Fields(d.Secrets)
		unplaced = slices.DeleteFunc(unplaced, func(name string) bool { return slices.Contains(carried, name) })
		if !Left(d) {
			continue
		}
		h := s.reach(d.Host, e.CallID)
		h.Requests, h.BytesSent = h.Requests+max(d.Count, 1), h.BytesSent+d.BytesSent
		h.Methods, h.Secrets = with(h.Methods, d.Method), with(h.Secrets, carried...)
		reached[h] = true
	}
	for _, sql := range e.Statements {
		s.reach(sql.Host, e.CallID).addStatement(sql)
	}
	for h := range reached {
		if len(reached) == 1 {
			h.Secrets = with(h.Secrets, unplaced...)
		} else {
			h.MaybeSecrets = with(h.MaybeSecrets, unplaced...)
		}
	}
}

// reach counts a call among those that reached a host.
func (s *Sent) reach(host, callID string) *Host {
	if s.hosts == nil {
		s.hosts, s.counted = map[string]*Host{}, map[[2]string]bool{}
	}
	if s.hosts[host] == nil {
		s.hosts[host] = &Host{Host: host, Methods: []string{}, Secrets: []string{}}
	}
	if key := [2]string{host, callID}; !s.counted[key] {
		s.counted[key] = true
		s.hosts[host].Calls++
	}
	return s.hosts[host]
}

// with adds to a sorted set.
func with(set []string, names ...string) []string {
	for _, name := range names {
		if at, found := slices.BinarySearch(set, name); !found && name != "" {
			set = slices.Insert(set, at, name)
		}
	}
	return set
}

// Hosts puts first the one that was sent most.
func (s *Sent) Hosts() (hosts []Host) {
	for _, h := range s.hosts {
		h.MaybeSecrets = slices.DeleteFunc(h.MaybeSecrets, func(name string) bool { return slices.Contains(h.Secrets, name) })
		hosts = append(hosts, *h)
	}
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Or(cmp.Compare(b.BytesSent, a.BytesSent), cmp.Compare(a.Host, b.Host)) })
	return hosts
}

// SecretNames lists the secrets, with a question mark after each that only may have gone there.
func (h Host) SecretNames() []string {
	names := slices.Clone(h.Secrets)
	for _, name := range h.MaybeSecrets {
		names = append(names, name+"?")
	}
	return names
}

// SentTable has a line for each host. It never cuts a name, whose end says who owns it.
func SentTable(hosts []Host) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	list := func(names []string) string {
		shown := make([]string, len(names))
		for i, name := range names {
			shown[i] = column(name)
		}
		return cmp.Or(strings.Join(shown, ", "), "-")
	}
	fmt.Fprintln(table, "HOST\tCALLS\tREQUESTS\tSENT\tMETHODS\tSECRETS")
	for _, h := range hosts {
		fmt.Fprintf(table, "%s\t%d\t%d\t%v\t%s\t%s\n", oneColumn(neutralize.Printable(h.Host)), h.Calls, h.Requests, units.Size(h.BytesSent), list(h.Methods), list(h.SecretNames()))
	}
	_ = table.Flush() // into memory
	for _, h := range hosts {
		if len(h.Statements) > 0 {
			fmt.Fprintf(&text, "\nStatements sent to %s\n", neutralize.Printable(h.Host))
		}
		for _, sql := range h.Statements {
			fmt.Fprintf(&text, "  %s\n", neutralize.Printable(statement(sql)))
		}
		if h.MoreStatements > 0 {
			fmt.Fprintf(&text, "  and %d more; narrow it with --since\n", h.MoreStatements)
		}
	}
	return text.String()
}
