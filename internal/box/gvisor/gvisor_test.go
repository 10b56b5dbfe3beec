package gvisor

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
	"cofferdam/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyANewerRunscIsPreferred(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	program := filepath.Join(dir, "runsc")
	for version, want := range map[string]string{"release-20990512.0": program, "release-" + pinned() + ".0": "", "0.0~20240729.0": "", "0.0~20221219.0": "", "VERSION_MISSING": ""} {
		must(t, os.WriteFile(program, []byte("#!/bin/sh\necho runsc version "+version), 0o755))
		if path, released := Find(t.Context()); path != want || (released.Year() == 2099) != (want != "") {
			t.Errorf("%s: got %q, of %v", version, path, released)
		}
	}
}

func TestImageOfFormat1NamesTheCure(t *testing.T) {
	if _, err := (&gvisorDriver{}).Prepare(t.Context(), driver.Spec{Image: image.Image{InlineTails: true}}); err == nil || !strings.Contains(err.Error(), "image build --force") {
		t.Errorf("got %v", err)
	}
}

func report(dropped uint32, program string, argv ...string) []byte {
	packet := binary.NativeEndian.AppendUint32([]byte{headerBytes, 0, execveMessage, 0}, dropped)
	add := func(field protowire.Number, value string) {
		packet = protowire.AppendString(protowire.AppendTag(packet, field, protowire.BytesType), value)
	}
	add(pathField, program)
	for _, word := range argv {
		add(argvField, word)
	}
	add(argvField+1, "SECRET=in the environment")
	return packet
}

func TestTraceIsWholeAndBounded(t *testing.T) {
	scratch := t.TempDir()
	trace, err := listenForTrace(scratch)
	must(t, err)
	conn, err := net.Dial("unixpacket", trace.path)
	must(t, err)
	send := func(packet []byte) {
		_, err := conn.Write(packet)
		must(t, err)
	}
	send([]byte(handshake))
	_, err = conn.Read(make([]byte, 16))
	must(t, err)

	long := strings.Repeat("x", 3*packetBytes)
	send(report(0, "/usr/bin/ls", "innocent", "-l", "a b"))
	send(report(1, "/bin/echo", "echo", long))
	send(append(report(1, "/bin/id")[:headerBytes+9], 0x1a, 0xff))
	want := []string{`/usr/bin/ls -l "a b"`, wire.UnreadCommand, wire.CommandLine("/bin/echo", []string{"", long}), "/bin/id"}
	if got := trace.take(); !slices.Equal(got, want) {
		t.Errorf("got %.60q", got)
	}

	for i := range 2 * wire.MaxCommands {
		send(report(1, fmt.Sprint("/", i)))
	}
	must(t, conn.Close())
	trace.close()
	left, _ := os.ReadDir(scratch)
	if got := trace.take(); len(got) != wire.MaxCommands || got[0] != "/0" || len(left) > 0 {
		t.Errorf("kept %d commands, and left %v", len(got), left)
	}
}
