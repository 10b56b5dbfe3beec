package firecracker

import "testing"

func TestSessionsNeedANewerFirecrackerThanBoxes(t *testing.T) {
	for version, want := range map[string][2]bool{
		"": {}, "0.25.2": {}, "1.7.0": {}, "1.8.0": {true, false}, "1.10.1": {true, false}, "1.11.0": {true, true}, "1.16.1-dev": {true, true}, "2.0.0": {true, true},
	} {
		if got := [2]bool{atLeast(version, oldest, "") == nil, atLeast(version, oldestForSessions, "") == nil}; got != want {
			t.Errorf("%q: got %v, want %v", version, got, want)
		}
	}
}
