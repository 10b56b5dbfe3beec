package roots

import (
	"encoding/json"
	"sync"

	"cofferdam/internal/wire"
)

// maxVerdicts is how many histories are remembered.
const maxVerdicts = 64

// verdicts are what boxes have found in histories, so that the next box need not
// walk the same one again. A key covers the bytes of the objects, what is staged and
// the rules. The host hands a verdict on without reading it.
type verdicts struct {
	mu    sync.Mutex
	byKey map[string]json.RawMessage
}

func (v *verdicts) get(key string) json.RawMessage {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.byKey[key]
}

// Remember keeps a box's verdicts on the histories that Send gave it, once that has
// ended. They must have come before any code ran in that box.
func (s *Selection) Remember(found wire.Verdicts) {
	for _, key := range s.histories {
		if verdict := found[key]; verdict != nil {
			v := &s.set.guard.verdicts
			v.mu.Lock()
			if v.byKey == nil || len(v.byKey) == maxVerdicts {
				v.byKey = map[string]json.RawMessage{}
			}
			v.byKey[key] = verdict
			v.mu.Unlock()
		}
	}
}
