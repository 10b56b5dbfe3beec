package vmpool

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/box/qemu"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

// BenchmarkEmulatedBox gives the median CPU time of each step in an emulated box's
// life, from its cgroup. Unlike the wall clock, that holds up on a busy host.
func BenchmarkEmulatedBox(b *testing.B) {
	env := realEnv(b, guestBinary(b))
	d, err := qemu.NewEmulated(b.Context(), env)
	if err != nil {
		b.Fatal(err)
	}
	r := newRig(b, env, d)
	page := strings.Repeat("A line of a report, with some figures: 12, 345 and 6,789.\n", 45)
	pdf := sample.PDF(page, page, page)
	code := func(language, code string) wire.Call { return job("", language, code).Call }
	for _, work := range []struct {
		name string
		call wire.Call
	}{
		{"print", code(wire.Python, "print(1)")},
		{"bash", code(wire.Bash, "echo 1")},
		{"process", code(wire.Bash, "ls / | wc -l")},
		{"plot", code(wire.Python, "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9], label='squares')\nplt.legend()\nplt.show()")},
		{"pdf", wire.Call{
			Job:     wire.Job{Extract: []wire.Extract{{Name: "a.pdf", MaxChars: 1 << 20, Budget: time.Minute}}},
			Sources: []wire.Source{bytes.NewReader(pdf)},
		}},
	} {
		work.call.MaxOutput = 1 << 20
		b.Run(work.name+"/dry", func(b *testing.B) { r.profile(b, work.call) })
		b.Run(work.name+"/rehearsed", func(b *testing.B) { r.profile(b, work.call, rehearse.KindOf(work.call.Job)) })
	}
}

func (r *rig) profile(b *testing.B, call wire.Call, kinds ...rehearse.Kind) {
	figures := map[string][]float64{}
	for b.Loop() {
		box, err := r.starter.Start(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		host := wire.NewHost(box.Stream())
		var spent time.Duration
		step := func(name string, err error) {
			if err != nil {
				box.Destroy()
				b.Fatal(err)
			}
			now := box.Usage().CPU
			figures[name+"-ms"], spent = append(figures[name+"-ms"], (now-spent).Seconds()*1000), now
		}
		step("1-restore", nil)
		step("2-wake", host.Wake(b.Context()))
		for _, kind := range kinds {
			step("3-rehearse", rehearse.Run(b.Context(), host, kind))
		}
		result, err := host.Do(b.Context(), call)
		if err == nil && (result.ExitCode != 0 || result.Failure != "") {
			err = fmt.Errorf("the job gave %+v", result)
		}
		step("4-job", err)
		box.Destroy()
		step("5-destroy", nil)
		host.Close()
	}
	for name, values := range figures {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], name)
	}
	b.ReportMetric(0, "ns/op")
}
