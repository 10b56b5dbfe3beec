package units

import (
	"testing"
	"time"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{"512MiB": 512 * MiB, "2 GB": 2e9, "1.5g": 1536 * MiB, "100": 100, "1025KiB": 1025 * KiB} {
		var got, again Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
		written, _ := got.MarshalText()
		if err := again.UnmarshalText(written); err != nil || again != want {
			t.Errorf("%q came back from %q as %d, %v", text, written, again, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "5 parsecs", "NaN", "NaN B", "1e30"} {
		if new(Size).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	if got := Size(1536 * KiB).String(); got != "1.5 MiB" {
		t.Errorf("printed %q", got)
	}
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"30s": 30 * time.Second, "5m": 5 * time.Minute, "24h": day, "90d": 90 * day} {
		var got Duration
		if err := got.UnmarshalText([]byte(text)); err != nil || time.Duration(got) != want || got.String() != text {
			t.Errorf("%q = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "-1s", "d", "soon"} {
		if new(Duration).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
