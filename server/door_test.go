package server

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/host/door"
	"cofferdam/internal/host/listen"
)

// The limits at the door, as the manual gives them.
const (
	bodyTime, writeTime = time.Minute, time.Minute
	maxSpareEach        = 512
	maxUnreadMiB        = 16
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
		// This leaves the subject over its cap even once the question's call has ended.
		tab, weight := noted(f, &f.tabs)[1], 0
		for tab.Raise(weight, false) == nil {
			weight += 1 << 10
		}
		if over := tab.Raise(weight+2*door.RequestWeight+door.SmallMessage, true); over != nil {
			t.Fatal(over.Cause)
		}

		has(t, l.ask("tools/list", nil), fmt.Sprint(`"id":`, l.lastID), "busy")
		has(t, l.answer(question, ticked), "for bob")
		l.send(cancellation(blocked))
		await(t, "the call to be cancelled", f.cancelled)
	})
}

func TestALargeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		head, _, _ := strings.Cut(rawPost(f.token(t, "bob"), "", strings.Repeat(" ", door.MaxMessage)), "\r\n\r\n")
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
		if status := statusOn(t, send(head+"\r\n\r\n"+ping+strings.Repeat(" ", door.MaxMessage-len(ping)))); status != http.StatusBadRequest {
			t.Errorf("the status is %d, want that for a missing MCP session", status)
		}
	})
}

func TestEveryMethodCountsButCallsThatRanAreForgiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		bob := f.token(t, "bob")
		caller, err := f.cfg.Verifier.Verify(t.Context(), bob)
		must(t, err)
		for full := false; !full; {
			tab := f.door.Open(caller.Identity())
			full = tab.Raise(0, false) != nil
			tab.Close()
		}
		// At 4 MiB a second this makes room for ten small requests. Then the clock stands still.
		time.Sleep(10 * (door.RequestWeight + door.SmallMessage) * time.Second / (4 << 20))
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
		time.Sleep(door.RetryTime)
		if status := statusOn(t, send(rawPost(bob, "", initialize))); status != http.StatusOK {
			t.Errorf("after the wait it named, the subject got %d", status)
		}
	})
}

func TestRepliesThatAreNotReadAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		call := rawPost(f.token(t, "bob"), modernCall+"Connection: close\r\n", modernRequest("megabyte"))
		for range maxUnreadMiB {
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

// A pipeListener lets a test run the server on a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// onFakeClock serves until the test ends, and returns a way to send raw HTTP.
func onFakeClock(t *testing.T, f *fixture) (send func(request string) net.Conn) {
	pipes := make(pipeListener)
	// net/http lingers over a connection that it closes.
	t.Cleanup(func() { time.Sleep(time.Second) })
	go f.Serve(t.Context(), &listen.Port{Socket: door.Cap(pipes)})
	return func(request string) net.Conn {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { ours.Close() })
		pipes <- theirs
		io.WriteString(ours, request)
		return ours
	}
}

func rawPost(token, headers, body string) string {
	return "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAuthorization: Bearer " + token + "\r\n" +
		headers + "Content-Length: " + strconv.Itoa(len(body)) + "\r\n\r\n" + body
}

func TestASlowClientIsDroppedAndALongCallIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		whole := rawPost(f.token(t, "alice"), "", initialize)
		for stall, sent := range map[string]string{"in the headers": whole[:30], "in the body": whole[:len(whole)-5], "between requests": whole} {
			conn := send(sent)
			conn.SetReadDeadline(time.Now().Add(5 * time.Minute))
			if _, err := io.ReadAll(conn); err != nil {
				t.Errorf("a client that stalls %s is kept: %v", stall, err)
			}
		}
		deaf := send(whole)
		time.Sleep(2 * writeTime)
		if _, err := deaf.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("a client that does not read is kept: %v", err)
		}

		call := (&link{revision: modern, can: object{}}).request("tools/call", callParams("run_code", "block"))
		conn := send(rawPost(f.token(t, "alice"), "Mcp-Protocol-Version: "+modern+"\r\nMcp-Method: tools/call\r\nMcp-Name: run_code\r\n", call))
		time.Sleep(30 * time.Minute)
		close(f.release)
		reply, _ := io.ReadAll(conn)
		has(t, string(reply), "for alice")
	})
}
