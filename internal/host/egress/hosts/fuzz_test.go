package hosts

import "testing"

func FuzzPattern(f *testing.F) {
	for _, pattern := range []string{"*", "*.example.com", "Bücher.example.:8443", "[fd12::3]:80", "wiki.corp=10.0.0.0/8", "localhost:1", "0x7f.1"} {
		f.Add(pattern, "a.example.com:443")
		f.Add(pattern, "169.254.169.254")
	}
	f.Fuzz(func(t *testing.T, pattern, target string) {
		asked, err := ParseTarget(target, HTTPS)
		if err != nil {
			return
		}
		// What is judged is what is written down and dialled.
		if again, err := ParseTarget(asked.String(), HTTP); err != nil || again != asked {
			t.Fatalf("%q is %v, which reads back as %v, %v", target, asked, again, err)
		}
		if p, err := ParsePattern(pattern); err == nil && p.Wild() && p.Matches(asked) && asked.Class() != Public {
			t.Errorf("the wildcard %q matches %v, which is not public", pattern, asked)
		}
		// The flag that a denial suggests must allow the host.
		if cure, err := ParsePattern(asked.Pattern()); asked.Class() != Forbidden && (err != nil || !cure.Matches(asked)) {
			t.Errorf("%q does not allow %v: %v", asked.Pattern(), asked, err)
		}
	})
}
