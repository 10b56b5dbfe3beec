package workdir

import (
	"crypto/sha1"
	"hash/maphash"
	"strings"
	"testing"

	"cofferdam/internal/base/gitindex"
)

// FuzzIndex holds that no index, which the code can rewrite, brings the agent down.
// Real ones are tested against git in package workspace.
func FuzzIndex(f *testing.F) {
	entry, checksum := strings.Repeat("\x00", gitindex.StatBytes+sha1.Size+1), strings.Repeat("\x00", sha1.Size)
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry + "\x01a\x00" + checksum))
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + entry + "\x02\x00ab\x00" + entry + "\x02\x01c\x00" + checksum))
	f.Add([]byte("DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + entry + "\xff\xff\xff" + checksum))
	f.Fuzz(func(t *testing.T, data []byte) {
		for end := max(0, len(data)-100); end <= len(data); end++ {
			x := parseIndex(data[:end:end])
			x.staged(maphash.MakeSeed())
			for _, e := range x.entries {
				if e.Flags+2 > end-sha1.Size {
					t.Fatalf("an entry's flags are at %d of %d bytes", e.Flags, end)
				}
			}
		}
	})
}
