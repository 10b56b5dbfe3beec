// Package units reads and prints the sizes and durations that people type in
// flags and in the config. It trusts nothing: bad text is an error with an
// example of good text.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Size is a number of bytes, written like "512MiB" or "2 GB".
type Size int64

// The binary units.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

// A bare letter is binary, as it is for Docker and QEMU.
var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"k": KiB, "kib": KiB, "kb": 1e3,
	"m": MiB, "mib": MiB, "mb": 1e6,
	"g": GiB, "gib": GiB, "gb": 1e9,
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	number := strings.TrimRightFunc(typed, unicode.IsLetter)
	unit, known := sizeUnits[strings.ToLower(typed[len(number):])]
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !known || err != nil || math.IsNaN(n) || n < 0 || n*unit >= math.MaxInt64 {
		return fmt.Errorf("%q is not a size; write it like 512MiB or 2GiB", text)
	}
	*s = Size(n * unit)
	return nil
}

// MarshalText implements encoding.TextMarshaler, without rounding.
func (s Size) MarshalText() ([]byte, error) {
	unit, name := s.unit()
	if s%unit != 0 {
		unit, name = 1, "B"
	}
	return fmt.Appendf(nil, "%d%s", s/unit, name), nil
}

// String rounds to one decimal, for people.
func (s Size) String() string {
	unit, name := s.unit()
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(s)/float64(unit)), ".0") + " " + name
}

func (s Size) unit() (Size, string) {
	switch {
	case s >= GiB:
		return GiB, "GiB"
	case s >= MiB:
		return MiB, "MiB"
	case s >= KiB:
		return KiB, "KiB"
	}
	return 1, "B"
}

// Duration is a length of time, written like "30s", "5m" or "90d".
type Duration time.Duration

const day = 24 * time.Hour

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	parsed, err := time.ParseDuration(typed)
	if days, ok := strings.CutSuffix(typed, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		parsed = time.Duration(n) * day
	}
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration; write it like 30s, 5m, 12h or 90d", text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String leaves out trailing zero parts: "5m", not "5m0s".
func (d Duration) String() string {
	t := time.Duration(d)
	if t > day && t%day == 0 {
		return fmt.Sprintf("%dd", t/day)
	}
	s := t.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
