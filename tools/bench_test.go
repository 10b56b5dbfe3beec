package tools

import (
	"testing"

	"cofferdam/internal/host/policy"
	"cofferdam/vmpool"
)

// BenchmarkPipeline is the host's share of a call: everything but the box.
func BenchmarkPipeline(b *testing.B) {
	r := newRig(b, policy.Profile{})
	r.prints("1\n", "", vmpool.Report{})
	r.write("a.txt", numbered(1, 400))
	for _, req := range []Request{request("run_code", with{"code": "print(1)"}), request("read_file", with{"path": "a.txt"})} {
		b.Run(req.Tool, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if result := r.Call(b.Context(), req); result.Meta.Outcome != OK {
					b.Fatal(result.Text)
				}
			}
		})
	}
}
