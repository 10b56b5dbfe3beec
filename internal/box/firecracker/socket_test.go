package firecracker

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// listen answers each connection's first line with the next reply, and hangs up.
func listen(t *testing.T, path string, replies ...string) {
	t.Helper()
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for _, reply := range replies {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if line, _ := bufio.NewReader(conn).ReadString('\n'); line == "CONNECT 52\n" {
				_, _ = io.WriteString(conn, reply)
			}
			_ = conn.Close()
		}
	}()
}

func clientIn(t *testing.T, dir string, exited <-chan struct{}) *Client {
	t.Helper()
	folder, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Close() })
	return NewClient(folder, exited)
}

func TestConnectWaitsForTheGuestAndDropsNoByte(t *testing.T) {
	short := t.TempDir()
	listen(t, filepath.Join(short, "s"), "", "NO\n", strings.Repeat("OK ", 99), "OK 1073741824\nfirst bytes")
	long := filepath.Join(short, strings.Repeat("x", 200))
	if err := os.Mkdir(long, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(filepath.Join(short, "s"), filepath.Join(long, "vsock.sock")); err != nil {
		t.Fatal(err)
	}
	conn, err := clientIn(t, long, nil).Connect(t.Context(), 52)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != "first bytes" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestALinkInTheFolderIsNotFollowed(t *testing.T) {
	exited := make(chan struct{})
	close(exited)
	folder, outside := t.TempDir(), filepath.Join(t.TempDir(), "s")
	listen(t, outside, "OK 1\n")
	inside := filepath.Join(folder, "vsock.sock")
	if err := os.Symlink(outside, inside); err != nil {
		t.Fatal(err)
	}
	c := clientIn(t, folder, exited)
	if _, err := c.Connect(t.Context(), 52); err == nil {
		t.Fatal("connected through a link")
	}
	if err := os.Rename(outside, inside); err != nil {
		t.Fatal(err)
	}
	conn, err := c.Connect(t.Context(), 52)
	if err != nil {
		t.Fatalf("the same socket, inside the folder: %v", err)
	}
	_ = conn.Close()
}

func TestASilentVMMHoldsNobodyUp(t *testing.T) {
	folder := t.TempDir()
	listen(t, filepath.Join(folder, "vsock.sock"))
	listen(t, filepath.Join(folder, "api.sock"))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	c := clientIn(t, folder, nil)
	defer c.Close()
	if _, err := c.Connect(ctx, 52); err == nil {
		t.Error("connected")
	}
	if _, err := c.Version(ctx); err == nil {
		t.Error("got a version")
	}
}
