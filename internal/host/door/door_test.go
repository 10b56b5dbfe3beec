package door

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestABodyOfUnknownLengthIsWeighedAsItComes(t *testing.T) {
	for size, want := range map[int]string{0: "read", SmallMessage + 1: "read", 1 << 20: "read", 1<<20 + 1: "refused"} {
		r := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
		body, over, err := readBody(r, func(size int) *Overload { return map[bool]*Overload{true: {}}[size > 1<<20] })
		if err != nil || (over != nil) != (want == "refused") || over == nil && len(body) != size {
			t.Errorf("of %d bytes, %d were read, and the refusal is %v", size, len(body), over)
		}
	}
	endless := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(strings.Repeat("x", MaxMessage+1))))
	if _, _, err := readBody(endless, func(int) *Overload { return nil }); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAFewSubjectsCannotTakeEverything(t *testing.T) {
	d, limit := New(), underWay.allowance()
	var tabs []*Tab
	fill := func(subject string) (taken int) {
		for {
			next := d.Open(subject)
			if next.Raise(0, false) != nil {
				return taken
			}
			tabs, taken = append(tabs, next), taken+RequestWeight
		}
	}
	total := fill("a") + fill("b") + fill("c")
	if over := d.Open("d").Raise(MaxMessage, false); over == nil || over.Status != http.StatusServiceUnavailable || total > limit.shared {
		t.Errorf("three subjects hold %d, and a large request gets %v", total, over)
	}
	for n := range 100 {
		taken := fill(fmt.Sprint(n))
		if total += taken; n < 30 && taken < 10*RequestWeight || total > limit.all {
			t.Fatalf("newcomer %d got %d, and all hold %d", n, taken, total)
		}
	}
	for _, each := range tabs {
		each.Close()
	}
	if d.budget.all.used[underWay] != 0 {
		t.Errorf("%d is still held", d.budget.all.used[underWay])
	}
}

func TestTheCapOnAllConnectionsTakesFromWhoeverHasMost(t *testing.T) {
	table := Cap(nil).(*connections)
	hold := func(holder string, n int) {
		for range n {
			conn, _ := net.Pipe()
			(&connection{Conn: conn, table: table}).heldBy(holder)
		}
	}
	hold("alice", 24)
	for n := range 4 {
		hold(fmt.Sprint(n), maxSpareEach)
	}
	if table.total != maxSpare || table.holders["alice"].weight != 24 {
		t.Errorf("%d are open, and %d are alice's", table.total, table.holders["alice"].weight)
	}
}
