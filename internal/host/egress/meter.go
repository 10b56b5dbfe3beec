package egress

import (
	"fmt"
	"io"
	"sync"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
)

// usage is what has been used, or the most that may be. A cap of zero is no cap.
type usage struct {
	requests, sent, received int64
}

func (u usage) plus(more usage) usage {
	return usage{u.requests + more.requests, u.sent + more.sent, u.received + more.received}
}

// A meter counts one request against its rule's caps for the call. The zero
// meter has counted nothing.
type meter struct {
	target hosts.Target
	rule   *rule
	// mu is the call's. It guards own, and total, which the rule's requests share.
	mu    *sync.Mutex
	own   usage
	total *usage
}

// startMeter charges for the request line and the headers, which can carry data
// as well as a body can. A body that is known not to fit is refused unsent.
func (c *Call) startMeter(x *request) *Denial {
	x.meter = meter{target: x.target, rule: x.rule, mu: &c.mu, total: &usage{}}
	if !x.robots && x.rule.caps != (usage{}) {
		c.mu.Lock()
		if c.used == nil {
			c.used = map[*rule]*usage{}
		}
		if c.used[x.rule] == nil {
			c.used[x.rule] = x.meter.total
		}
		x.meter.total = c.used[x.rule]
		c.mu.Unlock()
	}
	head := len(x.method) + len(x.url.String())
	for name, values := range x.header {
		for _, value := range values {
			head += len(name) + len(value)
		}
	}
	if denial := x.meter.fits(usage{requests: 1, sent: int64(head) + max(x.length, 0)}); denial != nil {
		return denial
	}
	return x.meter.charge(usage{requests: 1, sent: int64(head)})
}

func (m *meter) fits(more usage) *Denial {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.check(more)
}

func (m *meter) charge(more usage) *Denial {
	m.mu.Lock()
	defer m.mu.Unlock()
	denial := m.check(more)
	if denial == nil {
		m.own, *m.total = m.own.plus(more), m.total.plus(more)
	}
	return denial
}

// check compares by subtraction, since a declared length can be any number.
func (m *meter) check(more usage) *Denial {
	var what, key string
	switch caps := m.rule.caps; {
	case caps.requests > 0 && more.requests > caps.requests-m.total.requests:
		what, key = fmt.Sprintf("make %d requests", caps.requests), "max_requests"
	case caps.sent > 0 && more.sent > caps.sent-m.total.sent:
		what, key = "send "+units.Size(caps.sent).String(), "max_sent"
	case caps.received > 0 && more.received > caps.received-m.total.received:
		what, key = "receive "+units.Size(caps.received).String(), "max_received"
	default:
		return nil
	}
	return m.rule.deny(m.target, "one call may "+what, "raise "+key+" in that [[host]] section")
}

func (m *meter) used() usage {
	if m.mu == nil {
		return usage{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.own
}

// An upload is a request's body. Bytes are judged after they are read and before
// they are sent, so that a request which was opened before a private reply came
// cannot carry that reply out.
type upload struct {
	call    *Call
	request *request
}

func (u *upload) Read(p []byte) (int, error) {
	x := u.request
	n, err := x.body.Read(p)
	if u.call.readPrivate.Load() {
		if denial := u.call.consult(x.allowed, x.target, x.url.String()); denial != nil {
			return 0, denial
		}
	}
	if denial := x.meter.charge(usage{sent: int64(n)}); denial != nil {
		return 0, denial
	}
	return n, err
}

// A download is a reply's body.
type download struct {
	body  io.Reader
	meter *meter
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	if denial := d.meter.charge(usage{received: int64(n)}); denial != nil {
		return 0, denial
	}
	return n, err
}
