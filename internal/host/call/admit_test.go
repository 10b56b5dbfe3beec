package call

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALongStepIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan string, 10)
		c := &call{req: Request{Progress: func(step string) { sent <- step }}}
		_, done := c.announce("quick")
		time.Sleep(quietFor / 2)
		done()
		waiting, done := c.announce("running")
		for range 2 {
			time.Sleep(time.Second)
			waiting("building")
		}
		time.Sleep(time.Minute)
		done()
		close(sent)
		var got []string
		for step := range sent {
			got = append(got, step)
		}
		if want := []string{"building", "building", "running"}; !slices.Equal(got, want) {
			t.Errorf("sent %v, want %v", got, want)
		}
	})
}
