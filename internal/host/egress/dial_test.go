package egress

import (
	"net"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/audit"
)

func TestADeniedNameIsNeverLookedUp(t *testing.T) {
	for _, get := range both() {
		w := newWorld(t)
		w.site("api.test", apiAddr, standin.API())
		c := w.open(Policy{})
		if get(c, "https://api.test/hello").err == nil || len(w.Lookups())+len(w.Dials()) > 0 {
			t.Errorf("looked up %v and dialled %v", w.Lookups(), w.Dials())
		}
		c.wantDenied(ruleDefault, "--allow-host api.test")

		c = w.open(allow("api.test"))
		if r := get(c, "https://api.test/hello"); !r.greets() {
			t.Fatalf("once allowed: %+v", r)
		}
		got := c.end().Destinations
		want := audit.Destination{
			Host: "api.test", Port: 443, Address: apiAddr + ":443", Method: "GET", URL: "https://api.test/hello",
			Decision: audit.Allowed, Rule: "allow-host api.test", Status: 200,
			BytesSent: got[0].BytesSent, BytesReceived: int64(len(standin.Greeting) + 1),
		}
		if len(got) != 1 || got[0] != want {
			t.Errorf("on record: %+v", got)
		}
	}
}

func TestPrivateAddressesNeedTheirOwnGrant(t *testing.T) {
	for _, get := range both() {
		for _, address := range []string{"127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "::1", "fd12::1"} {
			w := newWorld(t)
			w.site("wiki.test", address, standin.API())
			for _, policy := range []Policy{allow("wiki.test"), allow("wiki.test=192.0.2.0/24", "other.test="+address), {Allow: []string{"*"}, Code: ModePublic}} {
				c := w.open(policy)
				get(c, "https://wiki.test/hello")
				c.wantDenied(rulePrivate, "--allow-host wiki.test=")
			}
			literal := net.JoinHostPort(address, "80")
			w.at(literal, standin.API())
			c := w.open(Policy{Allow: []string{"*", "wiki.test=" + address}, Code: ModePublic, AskUnlisted: true})
			get(c, "http://"+literal+"/hello")
			c.wantDenied(ruleDefault, "--allow-host "+literal)
			if len(w.Dials()) > 0 {
				t.Errorf("dialled %v", w.Dials())
			}

			c = w.open(allow("wiki.test="+address, literal))
			if !get(c, "https://wiki.test/hello").greets() || !get(c, "http://"+literal+"/hello").greets() {
				t.Errorf("%s is not reached once granted: %v", address, c.end().Denials)
			}
		}
	}
}

func TestNothingGrantsASpecialAddress(t *testing.T) {
	for _, get := range both() {
		for _, address := range []string{
			"169.254.169.254", "100.100.100.200", "168.63.129.16", "0.0.0.0", "224.0.0.1", "::", "fe80::1", "fd00:ec2::254",
			"::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "2001::5601:5601",
		} {
			w := newWorld(t)
			w.Name("cloud.test", address)
			literal := net.JoinHostPort(address, "80")
			for _, url := range []string{"http://cloud.test/", "http://" + literal + "/"} {
				c := w.open(Policy{
					Allow: []string{"*", literal, "cloud.test=0.0.0.0/0", "cloud.test=::/0"},
					Code:  ModePublic, Mirror: Mirror{NPM: "http://cloud.test"},
				})
				get(c, url)
				c.wantDenied(ruleForbidden, "no flag")
				if len(w.Dials()) > 0 || !c.end().alerts(audit.AlertEgress) {
					t.Errorf("%s: dialled %v, with the alerts %v", url, w.Dials(), c.end().Alerts)
				}
			}
		}
	}
}

func TestEveryAddressOfANameIsChecked(t *testing.T) {
	for _, get := range both() {
		w := newWorld(t)
		w.at(apiAddr+":443", standin.API())
		w.Name("mixed.test", apiAddr, "10.0.0.1")
		w.Name("spare.test", "2606:4700::1", otherAddr, "::ffff:"+apiAddr)
		c := w.open(allow("*.test"))
		get(c, "https://mixed.test/hello")
		if !get(c, "https://spare.test/hello").greets() || !slices.Equal(w.Dials(), []string{otherAddr + ":443", apiAddr + ":443"}) {
			t.Errorf("dialled %v", w.Dials())
		}
		c.wantDenied(rulePrivate, "mixed.test")
	}
}

func TestRebindingGainsNothing(t *testing.T) {
	for name, get := range both() {
		w := newWorld(t)
		w.config.IgnoreRobots = false
		w.site("rebind.test", apiAddr, standin.API())
		inside := w.site("rebind.test", "10.0.0.1", standin.API())

		// A fetch resolves each hop, and code keeps the first answer for its call.
		first := w.open(allow("rebind.test"))
		if r := get(first, "https://rebind.test/redirect?to=/hello"); name == "fetch" {
			first.wantDenied(rulePrivate)
		} else if !r.greets() || len(w.Lookups()) != 1 {
			t.Errorf("got %+v after the lookups %v", r, w.Lookups())
		}
		second := w.open(allow("rebind.test"))
		get(second, "https://rebind.test/hello")
		second.wantDenied(rulePrivate)
		if inside.Connections() > 0 {
			t.Errorf("%s reached the private address", name)
		}
	}
}

func TestUpstreamCertificatesAreVerified(t *testing.T) {
	for _, get := range both() {
		w := newWorld(t)
		api := w.site("api.test", apiAddr, standin.API())
		if r := get(w.open(allow(apiAddr)), "https://"+apiAddr+"/hello"); r.greets() {
			t.Error("a certificate for another host was accepted")
		}
		w.config.CAFile = ""
		c := w.open(allow("api.test"))
		get(c, "https://api.test/hello")
		if d := c.end().Destinations[0]; !strings.Contains(d.Reason, "--ca-file") || len(api.Requests()) > 0 {
			t.Errorf("an unknown CA: %+v", d)
		}
	}
}
