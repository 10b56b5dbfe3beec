//go:build bench

package bench

import (
	"os"
	"path/filepath"
	"testing"

	"cofferdam/internal/dev/harness"
)

func script(name string) string {
	return string(must(os.ReadFile(filepath.Join("internal/dev/bench/testdata", name))))
}

// realWork times jobs of the size that agents run, imports included.
func (b *bench) realWork(t *testing.T) {
	s := b.start(t, b.image.inputs, "--timeout", "10m")
	s.do(t, printOne)
	measure := func(name string, w work, by peer, rounds int, most limits) {
		t.Run(name, func(t *testing.T) {
			check(t, by, w.want) // This loads the peer's files.
			if rounds > 1 {
				s.do(t, w) // This shows the pool what is in demand.
			}
			ours, _ := b.compare(t, s, name, rounds, always(w), by)
			b.time(&b.work, name, ours.median(), b.yardstick(name, by.name), most)
		})
	}
	inImage := func(name string, w work, rounds int, most limits) { measure(name, w, b.image.peer(w), rounds, most) }
	long, brief := (*rounds+2)/3, (*rounds+1)/2
	if b.driver == emulated {
		long = 1
	}

	inImage("a CPU-bound loop", code("python", "print(sum(i * i for i in range(5_000_000)))", "41666654166667500000"), long, limits{gvisor: 1.2})
	// It reads 888,000 rows, drops duplicates, cleans, joins and writes. Our time includes bringing the files in.
	clean := code("python", script("clean.py"), "12 groups")
	clean.args["files"] = []string{filepath.Join(b.image.inputs, "orders.csv"), filepath.Join(b.image.inputs, "customers.csv")}
	inImage("cleaning a 39 MB CSV", clean, long, limits{gvisor: 1.3})
	inImage("a scikit-learn fit", code("python", script("fit.py"), "fits"), long, limits{gvisor: 1.4})
	const pytest = "python3 -m pytest -q -p no:cacheprovider --pyargs mpmath.tests.test_basic_ops mpmath.tests.test_interval"
	inImage("pytest on mpmath", code("bash", pytest, " passed"), long, limits{gvisor: 2.5})
	inImage("compiling a C file", code("bash", script("compile.sh"), "168 primes"), long, limits{gvisor: 4})
	inImage("starting `/bin/true` 200 times", code("bash", "for _ in {1..200}; do /bin/true; done; echo started", "started"), long, nil)
	inImage("starting Python from bash", code("bash", "python3 -c 'print(1)'", "\n1\n"), brief, nil)
	const plot = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\nplt.savefig('plot.png')\nprint('drawn')"
	inImage("a plot", code("python", plot, "drawn"), brief, limits{gvisor: 0.5, emulated: 1.5})
	// Most of this is the start of pdftotext, which loads over 60 shared libraries.
	pdf := filepath.Join(b.image.inputs, "report.pdf")
	measure("reading a three-page PDF", work{"read_file", harness.Args{"path": pdf, "max_length": 100000}, "Page 3, line 45"},
		command("the host's `pdftotext`", "pdftotext", pdf, "-"), brief, limits{gvisor: 3, emulated: 10})
}
