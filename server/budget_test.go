package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const modernCall = "Mcp-Protocol-Version: " + modern + "\r\nMcp-Method: tools/call\r\nMcp-Name: run_code\r\n"

func modernRequest(do string) string {
	return (&link{revision: modern, can: object{}}).request("tools/call", callParams("run_code", do))
}

func padded(do string, size int) object {
	return object{"name": "run_code", "arguments": object{"do": do, "pad": strings.Repeat("x", size)}}
}

func statusOn(t *testing.T, conn net.Conn) int {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestASubjectOverItsBytesIsRefusedAndNoOtherIs(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		bob := connect(f.token(t, "bob"), nil)
		for range 2 {
			bob.send(bob.request("tools/call", padded("block", 4e6)))
			await(t, "the call to start", f.started)
		}
		has(t, bob.ask("tools/call", padded("", 4e6)), "busy: this subject has too many requests under way", `"retry_after_ms":1000`)
		if refusals := noted(f, &f.refusals); len(refusals) != 1 || refusals[0].Reason != "busy" {
			t.Errorf("refusals: %+v", refusals)
		}
		has(t, connect(f.token(t, "alice"), nil).ask("tools/call", padded("", 4e6)), "for alice")
		close(f.release)
		has(t, bob.next()+bob.next(), "for bob")
		has(t, bob.ask("tools/call", padded("", 4e6)), "for bob")
	})
}

func TestASubjectAtItsCapCanStillAnswerAndCancel(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "bob"), canAsk)
		question := l.call("fetch", "ask")
		l.send(l.request("tools/call", callParams("run_code", "block")))
		await(t, "the call to start", f.started)
		blocked := l.lastID
		f.budget.mu.Lock()
		for _, a := range f.budget.subjects {
			a.used[underWay] = underWay.allowance().each + 2*requestWeight + smallMessage
		}
		f.budget.mu.Unlock()

		has(t, l.ask("tools/list", nil), fmt.Sprint(`"id":`, l.lastID), "busy")
		has(t, l.answer(question, `"result":{"action":"accept"}`), "for bob")
		l.send(cancellation(blocked))
		await(t, "the call to be cancelled", f.cancelled)
	})
}

func TestALargeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		head, _, _ := strings.Cut(rawPost(f.token(t, "bob"), "", strings.Repeat(" ", maxMessage)), "\r\n\r\n")
		send(head + "\r\n\r\n")
		send(head + "\r\n\r\n")
		synctest.Wait()
		began := time.Now()
		resp, err := http.ReadResponse(bufio.NewReader(send(head+"\r\n\r\n")), nil)
		must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusTooManyRequests || resp.Header.Get("Retry-After") != "1" || time.Since(began) > 0 {
			t.Errorf("got %+v after %v", resp, time.Since(began))
		}
		// The two that never came lose their room.
		time.Sleep(bodyTime + time.Second)
		if status := statusOn(t, send(head+"\r\n\r\n"+ping+strings.Repeat(" ", maxMessage-len(ping)))); status != http.StatusBadRequest {
			t.Errorf("the status is %d, want that for a missing MCP session", status)
		}
	})
}

func TestABodyOfUnknownLengthIsWeighedAsItComes(t *testing.T) {
	for size, want := range map[int]string{0: "read", smallMessage + 1: "read", 1 << 20: "read", 1<<20 + 1: "refused"} {
		r := httptest.NewRequest(post, mcpPath, io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
		body, over, err := readBody(r, func(size int) *overload { return map[bool]*overload{true: {}}[size > 1<<20] })
		if must(t, err); (over != nil) != (want == "refused") || over == nil && len(body) != size {
			t.Errorf("of %d bytes, %d were read, and the refusal is %v", size, len(body), over)
		}
	}
	endless := httptest.NewRequest(post, mcpPath, io.MultiReader(strings.NewReader(strings.Repeat("x", maxMessage+1))))
	if _, _, err := readBody(endless, func(int) *overload { return nil }); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestEveryMethodCountsButCallsThatRanAreForgiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		bob := f.token(t, "bob")
		// The clock stands still, so this leaves room for ten small requests.
		f.budget.open("").with(func(b *budget, _ *account) {
			caller, err := f.cfg.Verifier.Verify(t.Context(), bob)
			must(t, err)
			b.account(caller.Identity()).used[recent] = recent.allowance().each - 10*(requestWeight+smallMessage)
		})
		for range 30 {
			if status := statusOn(t, send(rawPost(bob, modernCall, modernRequest("")))); status != http.StatusOK {
				t.Fatalf("a call got %d", status)
			}
			synctest.Wait()
		}
		for n := 0; statusOn(t, send(rawPost(bob, "", []string{initialize, ping, "not json"}[n%3]))) != http.StatusTooManyRequests; n++ {
			if n > 12 {
				t.Fatal("requests that run nothing are free")
			}
		}
		if status := statusOn(t, send(rawPost(f.token(t, "alice"), "", initialize))); status != http.StatusOK {
			t.Errorf("another subject got %d", status)
		}
		time.Sleep(retryTime)
		if status := statusOn(t, send(rawPost(bob, "", initialize))); status != http.StatusOK {
			t.Errorf("after the wait it named, the subject got %d", status)
		}
	})
}

func TestAFewSubjectsCannotTakeEverything(t *testing.T) {
	b, limit := newBudget(), underWay.allowance()
	var tickets []*ticket
	fill := func(subject string) (taken int) {
		for {
			next := b.open(subject)
			if next.raise(requestWeight, false) != nil {
				return taken
			}
			tickets, taken = append(tickets, next), taken+requestWeight
		}
	}
	total := fill("a") + fill("b") + fill("c")
	if over := b.open("d").raise(maxMessage, false); over == nil || over.status != http.StatusServiceUnavailable || total > limit.shared {
		t.Errorf("three subjects hold %d, and a large request gets %v", total, over)
	}
	for n := range 100 {
		taken := fill(fmt.Sprint(n))
		if total += taken; n < 30 && taken < 10*requestWeight || total > limit.all {
			t.Fatalf("newcomer %d got %d, and all hold %d", n, taken, total)
		}
	}
	for _, each := range tickets {
		each.close()
	}
	if b.all.used[underWay] != 0 {
		t.Errorf("%d is still held", b.all.used[underWay])
	}
}

func TestRepliesThatAreNotReadAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		call := rawPost(f.token(t, "bob"), modernCall+"Connection: close\r\n", modernRequest("megabyte"))
		for range unread.allowance().each >> 20 {
			send(call)
		}
		synctest.Wait()
		reply, _ := io.ReadAll(send(call))
		has(t, string(reply), "ran, but its result was dropped", "have not been read")
		time.Sleep(3 * writeTime)
		if reply, _ = io.ReadAll(send(call)); len(reply) < 1<<20 {
			t.Errorf("once the deaf were dropped: %.300s", reply)
		}
	})
}

func TestAStdioClientThatStopsReadingIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		in, client := io.Pipe()
		replies, out := io.Pipe()
		defer client.Close()
		defer replies.Close()
		go io.WriteString(client, ping+"\n")
		began := time.Now()
		must(t, f.ServeStdio(t.Context(), in, out, fixed(f.token(t, "bob"))))
		if waited := time.Since(began); waited < deafTime {
			t.Errorf("gave up after %v", waited)
		}
	})
}

func isOpen(conn net.Conn) bool {
	conn.SetReadDeadline(time.Now())
	_, err := conn.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func TestStrangersCannotShutASubjectOut(t *testing.T) {
	for _, c := range []struct {
		name, sent string
		most       int
	}{
		{"silent", "G", maxSpareEach},
		{"with large headers", "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", 60<<10), maxSpareEach / 16},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				send := onFakeClock(t, f)
				alice := f.token(t, "alice")
				working, idle := send(rawPost(alice, modernCall, modernRequest("block"))), send(rawPost(alice, "", initialize))
				statusOn(t, idle)
				synctest.Wait()
				var strangers []net.Conn
				for range c.most + 50 {
					strangers = append(strangers, send(c.sent))
				}
				synctest.Wait()
				open := 0
				for _, conn := range strangers {
					if isOpen(conn) {
						open++
					}
				}
				if open != c.most || isOpen(strangers[0]) || !isOpen(idle) {
					t.Errorf("%d strangers are connected, want the newest %d, and the subject too", open, c.most)
				}
				close(f.release)
				if old, fresh := statusOn(t, working), statusOn(t, send(rawPost(alice, "", initialize))); old != http.StatusOK || fresh != http.StatusOK {
					t.Errorf("the subject got %d and %d", old, fresh)
				}
			})
		})
	}
}

func TestTheCapOnAllConnectionsTakesFromWhoeverHasMost(t *testing.T) {
	table := newConnections(nil)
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

func TestAMountedHandlerMakesEveryCheck(t *testing.T) {
	f := newFixture(t)
	token := f.token(t, "alice")
	mount := func(settings HTTP) (func(local, url string, headers ...string) *httptest.ResponseRecorder, func()) {
		handler, stop, err := f.Handler(settings)
		must(t, err)
		t.Cleanup(stop)
		return func(local, url string, headers ...string) *httptest.ResponseRecorder {
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(local)})
			r, w := httptest.NewRequestWithContext(ctx, post, url+mcpPath, strings.NewReader(initialize)), httptest.NewRecorder()
			r.Header.Set("Content-Type", "application/json")
			for i := 0; i < len(headers); i += 2 {
				r.Header.Set(headers[i], headers[i+1])
			}
			handler.ServeHTTP(w, r)
			return w
		}, stop
	}
	plain, stop := mount(HTTP{})
	proxied, _ := mount(HTTP{BehindProxy: true, PublicURL: "https://mcp.example.com"})
	for want, got := range map[string]*httptest.ResponseRecorder{
		"200 serverInfo":     plain("127.0.0.1", "http://localhost:9", bearer(token)...),
		"200 protocolV":      plain("192.0.2.1", "https://192.0.2.1", bearer(token)...),
		"200 capabilities":   proxied("192.0.2.1", "http://mcp.example.com", bearer(token)...),
		"401 no token":       plain("127.0.0.1", "http://localhost:9"),
		"403 --allow-origin": plain("127.0.0.1", "http://localhost:9", bearer(token, "Origin", "http://localhost:9")...),
		"403 --public-url":   plain("127.0.0.1", "http://evil.test", bearer(token)...),
		"403 in the clear":   plain("192.0.2.1", "http://192.0.2.1", bearer(token)...),
	} {
		has(t, fmt.Sprint("status ", got.Code, got.Body), "status "+want[:3], want[4:])
	}
	stop()
	has(t, plain("127.0.0.1", "http://localhost", bearer(token)...).Body.String(), "shutting down")
}

func TestStoppingAMountedHandlerEndsItsCalls(t *testing.T) {
	f := newFixture(t)
	handler, stop, err := f.Handler(HTTP{})
	must(t, err)
	web := httptest.NewServer(handler)
	defer web.Close()
	l := (&testSite{t: t, base: web.URL, client: web.Client()}).link(f.token(t, "alice")).hello(legacy, canAsk)
	has(t, l.answer(l.call("fetch", "ask"), `"result":{"action":"accept"}`), "for alice")
	l.send(l.request("tools/call", callParams("run_code", "block")))
	await(t, "the call to start", f.started)
	if stop(); len(f.cancelled) != 1 {
		t.Error("stop returned before the call had ended")
	}
}
