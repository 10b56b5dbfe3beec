// Package sqlitefile reads a SQLite database and the journal files beside it as
// the one file that SQLite would make of them. It opens nothing, trusts none of
// the bytes, and looks at no more than the journals' framing, which
// sqlite.org/fileformat.html describes.
package sqlitefile

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"strings"
)

// What SQLite adds to a database's name for the files that it keeps beside it.
const (
	// WAL holds commits that the database does not have yet.
	WAL = "-wal"
	// Index is made from the WAL, and holds nothing of its own.
	Index = "-shm"
	// Rollback holds the pages that an unfinished transaction has overwritten.
	Rollback = "-journal"
)

// Suffixes returns all three.
func Suffixes() []string { return []string{WAL, Index, Rollback} }

// Owner returns the database that a file of this name would belong to.
func Owner(name string) (database string, ok bool) {
	for _, suffix := range Suffixes() {
		if database, ok = strings.CutSuffix(name, suffix); ok {
			return database, database != "" && !strings.HasSuffix(database, "/")
		}
	}
	return "", false
}

// Magic is how a database opens.
const Magic = "SQLite format 3\x00"

const rollbackMagic = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"

// HoldsPages reports whether a file that opens so is a journal with part of a database in it.
func HoldsPages(opening string) bool {
	return strings.HasPrefix(opening, "\x37\x7f\x06") || strings.HasPrefix(opening, rollbackMagic)
}

const leastPage, mostPage = 512, 1 << 16

// MayBe reports whether a database can have that size.
func MayBe(size int64) bool { return size > 0 && size%leastPage == 0 }

// Is reports whether a file is a database.
func Is(file io.ReaderAt, size int64) bool {
	if !MayBe(size) {
		return false
	}
	var start [len(Magic)]byte
	n, _ := file.ReadAt(start[:], 0) // an error comes again when the file is read
	return string(start[:n]) == Magic
}

// Committed returns the database with every finished transaction and no part of
// any other. Either journal may be nil. None of the three may change while the
// result is in use, but for additions to the WAL.
func Committed(database, wal, rollback *io.SectionReader) *io.SectionReader {
	if rollback != nil {
		database = readRollback(rollback).over(database)
	}
	if wal != nil {
		database = readWAL(wal).over(database)
	}
	return database
}

// An overlay is the pages that a journal has for its database.
type overlay struct {
	journal, below *io.SectionReader
	// count is how many pages the database has with them, and zero if there are none.
	pageSize, count int64
	// at has each page's offset in the journal, by its number, which counts from 1.
	at map[uint32]int64
}

func (o overlay) over(database *io.SectionReader) *io.SectionReader {
	// Every page but the one that holds SQLite's locks is in one file or the other.
	if o.count == 0 || o.count*o.pageSize > database.Size()+o.journal.Size()+o.pageSize {
		return database
	}
	o.below = database
	return io.NewSectionReader(&o, 0, o.count*o.pageSize)
}

func (o *overlay) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		within := offset % o.pageSize
		part, from, at := p[n:][:min(int64(len(p)-n), o.pageSize-within)], o.below, offset
		if start, ok := o.at[uint32(offset/o.pageSize+1)]; ok {
			from, at = o.journal, start+within
		}
		got, err := from.ReadAt(part, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return n, err
		}
		clear(part[got:])
		n, offset = n+len(part), offset+int64(len(part))
	}
	return n, nil
}

func isPageSize(n uint32) bool { return n >= leastPage && n <= mostPage && bits.OnesCount32(n) == 1 }

func full(file io.ReaderAt, p []byte, offset int64) bool {
	n, _ := file.ReadAt(p, offset) // to SQLite too, a journal ends where it cannot be read
	return n == len(p)
}

func word(p []byte, index int) uint32 { return binary.BigEndian.Uint32(p[4*index:]) }

// readWAL takes the frames up to the last commit whose checksums hold.
func readWAL(wal *io.SectionReader) (o overlay) {
	const magic, headerBytes, frameBytes = 0x377f0682, 32, 24
	header := make([]byte, headerBytes)
	if !full(wal, header, 0) || word(header, 0)&^1 != magic || !isPageSize(word(header, 2)) {
		return o
	}
	var order binary.ByteOrder = binary.LittleEndian
	if word(header, 0)&1 != 0 {
		order = binary.BigEndian
	}
	var s0, s1 uint32
	sum := func(p []byte) {
		for ; len(p) > 0; p = p[8:] {
			s0 += order.Uint32(p) + s1
			s1 += order.Uint32(p[4:]) + s0
		}
	}
	if sum(header[:24]); s0 != word(header, 6) || s1 != word(header, 7) {
		return o
	}
	o = overlay{journal: wal, pageSize: int64(word(header, 2)), at: map[uint32]int64{}}
	frame, pending := make([]byte, frameBytes+o.pageSize), map[uint32]int64{}
	for at := int64(headerBytes); full(wal, frame, at); at += int64(len(frame)) {
		sum(frame[:8])
		sum(frame[frameBytes:])
		// Other salts mark what is left of the file's earlier use.
		if string(frame[8:16]) != string(header[16:24]) || s0 != word(frame, 4) || s1 != word(frame, 5) {
			break
		}
		pending[word(frame, 0)] = at + frameBytes
		if count := word(frame, 1); count != 0 {
			for page, start := range pending {
				o.at[page] = start
			}
			o.count, pending = int64(count), map[uint32]int64{}
		}
	}
	return o
}

// readRollback takes the pages as they were before the transaction. A journal is
// in sections, each with a header that gets its magic once the section is safe.
func readRollback(journal *io.SectionReader) (o overlay) {
	const uncounted, checksumStep = 0xffffffff, 200
	header := make([]byte, 28)
	isHeader := func(at int64) bool { return full(journal, header, at) && string(header[:8]) == rollbackMagic }
	if !isHeader(0) || !isPageSize(word(header, 6)) || word(header, 5) < uint32(len(header)) {
		return o
	}
	o = overlay{journal: journal, pageSize: int64(word(header, 6)), count: int64(word(header, 4)), at: map[uint32]int64{}}
	sector, record := int64(word(header, 5)), make([]byte, 4+o.pageSize+4)
	for at := int64(0); isHeader(at); at = (at + sector - 1) / sector * sector {
		at += sector
		for left := word(header, 2); left > 0; at += int64(len(record)) {
			if !full(journal, record, at) {
				return o
			}
			checksum := word(header, 3)
			for i := o.pageSize - checksumStep; i > 0; i -= checksumStep {
				checksum += uint32(record[4+i])
			}
			if checksum != word(record[4+o.pageSize:], 0) {
				return o
			}
			if o.at[word(record, 0)] = at + 4; left != uncounted {
				left--
			}
		}
	}
	return o
}
