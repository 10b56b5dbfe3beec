package egress

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/base/units"
)

const (
	// askPush stands for a git push among the methods of a rule's ask.
	askPush = "PUSH"
	// ruleAsk names the default, which no section has set.
	ruleAsk = "ask-first"
	// maxHeld bounds the bodies that one call has on disk at once, to be judged before they are sent.
	maxHeld = 1 * units.GiB
	// shownBody is how much of a body a person is shown.
	shownBody = 1 * units.MiB
)

// A Pending is a request that waits for a person. Nothing of it has left. Its text is a guest's.
type Pending struct {
	// Rule names what makes it wait.
	Rule, Method, URL string
	Host              string
	// Overrides are the other methods that it asks to be taken for. "?" could be any.
	Overrides []string
	// Secrets names those that it would carry.
	Secrets []string
	// Push is set for a git push whose refs could be read. Its pack is not looked at.
	Push *Push
	// Body is the start of any other's body, and Size its whole length.
	Body []byte
	Size int64
	// Digest stands for all of that, and for the whole body. Other headers are not in it.
	Digest string
}

// compileAsk keeps nil, which is the default, apart from empty, which is never.
func compileAsk(listed []string) (ask []string, _ error) {
	if listed == nil {
		return nil, nil
	}
	ask = []string{}
	for _, method := range listed {
		if !httpguts.ValidHeaderFieldName(method) || strings.Contains(method, "*") {
			return nil, fmt.Errorf(`%q in ask is not a method; write it like ask = ["POST", "DELETE", "push"]`, method)
		}
		ask = append(ask, strings.ToUpper(method))
	}
	return ask, nil
}

// asks returns what needs a yes, by the closest sections that have an ask and fit the
// request. So a flag, or a section that is silent on it, does not undo one. Nor does
// a wider pattern's ask take the default from a host that a closer one allows.
func (r *Rules) asks(x *request, bearsSecret bool) (methods []string, name string) {
	closest := -1
	for _, each := range r.rules {
		if each.ask == nil || !each.pattern.Matches(x.target) || each.pattern.Specificity() < closest {
			continue
		}
		if _, unfit := (allowance{rules: []*rule{each}}).permit(x.target, x.method, new(*x.url)); unfit != nil {
			continue
		}
		if each.pattern.Specificity() > closest {
			closest, methods, name = each.pattern.Specificity(), nil, "host "+each.pattern.String()
		}
		methods = append(methods, each.ask...)
	}
	if bearsSecret && (closest < 0 || closest < x.rule.pattern.Specificity()) {
		return append(methods, http.MethodDelete, askPush), cmp.Or(name, ruleAsk)
	}
	return methods, name
}

// carried names the secrets that addSecrets would put into the request.
func (c *Call) carried(x *request) (names []string) {
	for _, secret := range c.rules.secrets {
		values := x.header[secret.Header]
		if x.use == forFetch || len(values) == 0 {
			values = append(slices.Clone(values), x.rule.headers[secret.Header])
		}
		if x.mayCarry(secret) && slices.ContainsFunc(values, func(value string) bool { return holds(value, secret) }) {
			names = append(names, secret.Name)
		}
	}
	return names
}

// askFirst refuses a request that needs a person's yes and has none. What it reads of the
// body to decide that is what is then sent.
//
// It knows methods and git. It cannot tell that an API's own POST destroys something.
func (c *Call) askFirst(x *request) error {
	p := Pending{Method: x.method, URL: x.url.String(), Host: x.target.Host, Secrets: c.carried(x)}
	var listed []string
	if listed, p.Rule = c.rules.asks(x, len(p.Secrets) > 0); len(listed) == 0 || x.robots || seam.Off("ask-first") {
		return nil
	}
	needsYes := func(method string) bool {
		return method == anyMethod || slices.Contains(listed, strings.ToUpper(method))
	}
	p.Overrides = x.overridesInHead()
	asks := needsYes(x.method) || slices.ContainsFunc(p.Overrides, needsYes)

	if x.isPush() && (asks || slices.Contains(listed, askPush)) {
		asks, p.Push = true, x.readPush()
		if p.Push != nil && len(p.Push.Refs) == 0 && len(p.Overrides) == 0 {
			return nil // git tries the connection so, before a large push
		}
	}
	sum := sha256.New()
	if fields := x.fieldSyntax(); p.Push == nil && x.body != nil && (asks || len(fields) > 0) {
		body, err := c.holdBody(x)
		if err != nil {
			return err
		}
		inBody, err := x.overridesInBody(body, fields)
		if p.Overrides = append(p.Overrides, inBody...); err != nil {
			return err
		}
		if asks = asks || slices.ContainsFunc(inBody, needsYes); asks {
			p.Size, p.Body = body.Size(), make([]byte, min(body.Size(), shownBody))
			_, _ = body.ReadAt(p.Body, 0) // the copy reads the same
			if _, err := io.Copy(sum, io.NewSectionReader(body, 0, p.Size)); err != nil {
				return err
			}
		}
	}
	if !asks {
		return nil
	}
	x.dropHeaders("X-Original-Url", "X-Rewrite-Url") // the yes is for the URL that was shown
	p.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %#v %x", p.Method, p.URL, p.Overrides, p.Secrets, p.Push, sum.Sum(nil))))
	denial := deny(x.target, p.Rule, "a person must approve this request, and nobody can be asked here", "set ask in that host's [[host]] section")
	if c.hooks.Ask != nil {
		denial = c.hooks.Ask(p)
	}
	if denial == nil {
		return nil
	}
	denial.Target = x.target.String()
	return denial
}

// holdBody reads a request's whole body, and has it sent from there.
func (c *Call) holdBody(x *request) (*io.SectionReader, error) {
	var head bytes.Buffer
	if n, err := head.ReadFrom(io.LimitReader(x.body, maxInMemory+1)); err != nil {
		return nil, err
	} else if n <= maxInMemory {
		x.body = bytes.NewReader(head.Bytes())
		return io.NewSectionReader(bytes.NewReader(head.Bytes()), 0, n), nil
	}
	file, err := os.CreateTemp("", "cofferdam-upload-")
	if err != nil {
		return nil, err
	}
	held := &heldBody{call: c, request: x, file: file}
	x.held = held
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	if _, err := io.Copy(held, io.MultiReader(&head, x.body)); err != nil {
		return nil, err
	}
	x.body = io.NewSectionReader(file, 0, held.size)
	return io.NewSectionReader(file, 0, held.size), nil
}

// A heldBody is a large body on disk. It counts against maxHeld until it is released.
type heldBody struct {
	call    *Call
	request *request
	file    *os.File
	size    int64
}

func (h *heldBody) Write(p []byte) (int, error) {
	x := h.request
	if h.size += int64(len(p)); h.call.held.Add(int64(len(p))) > maxHeld {
		return 0, deny(x.target, ruleAsk, "a call may have "+units.Size(maxHeld).String()+" of bodies waiting to be checked", "send less at once, or set ask = [] in that host's [[host]] section")
	}
	if denial := x.meter.fits(usage{sent: h.size}); denial != nil {
		return 0, denial
	}
	return h.file.Write(p)
}

// release takes nil too.
func (h *heldBody) release() {
	if h != nil && h.file.Close() == nil {
		h.call.held.Add(-h.size)
	}
}
