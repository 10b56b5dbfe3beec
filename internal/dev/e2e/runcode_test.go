package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// TestCodeRunsAsInAFreshInterpreter holds the waiting interpreters to what a
// newly started one would print.
func TestCodeRunsAsInAFreshInterpreter(t *testing.T) {
	c := harness.Stdio(t, harness.Options{Args: []string{"--pool", "2", "--timeout", "4m"}}).Connect(t)
	const py, js, sh = "python", "javascript", "bash"
	for _, test := range []struct {
		name, language, code, stdin string
		exit                        int
		// Each block of the result, in order: stdout, stderr, new files.
		blocks []string
	}{
		{name: "stdin", language: py, code: "import sys\nprint(input(), repr(sys.stdin.read()))", stdin: "a\nø\n", blocks: []string{"a 'ø\\n'\n"}},
		{name: "no stdin", language: py, code: "try: input()\nexcept EOFError: print('eof')", blocks: []string{"eof\n"}},
		{name: "own file", language: py, code: "from pathlib import Path\nprint(Path(__file__).resolve().parent, Path(__file__).exists())", blocks: []string{"/work True\n"}},
		{name: "exit code", language: py, code: "import sys\nif __name__ == '__main__': sys.exit(3)", exit: 3},
		{name: "exit message", language: py, code: "raise SystemExit('no')", exit: 1, blocks: []string{"no\n"}},
		{name: "hard exit", language: py, code: "import os\nprint(1)\nos._exit(7)", exit: 7, blocks: []string{"1\n"}},
		{name: "signal", language: py, code: "import os\nos.kill(os.getpid(), 15)", exit: 143},
		{name: "last expression", language: py, code: "x = 6\n(x *\n 7)", blocks: []string{"42\n"}},
		{name: "last write", language: py, code: "import sys\nsys.stdout.write('a\\n')", blocks: []string{"a\n"}},
		{name: "data frame", language: py, code: "import pandas as pd\npd.DataFrame({'a': [5]}).head()", blocks: []string{"   a\n0  5\n"}},
		{
			name: "traceback", language: py, code: "def f():\n    raise ValueError('x')\nf()", exit: 1,
			blocks: []string{"Traceback (most recent call last):\n  File \"/run/code/main.py\", line 3, in <module>\n    f()\n    ~^^\n" +
				"  File \"/run/code/main.py\", line 2, in f\n    raise ValueError('x')\nValueError: x\n"},
		},
		{
			name: "syntax error", language: py, code: "x = (", exit: 1,
			blocks: []string{"  File \"/run/code/main.py\", line 1\n    x = (\n        ^\nSyntaxError: '(' was never closed\n"},
		},
		{
			name: "concurrency and the way out", language: py, code: script(t, "runcode/concurrency.py"),
			blocks: []string{"[1, 4, 9]\nchild\nasync\nforked\nmain ends\nthread ends\natexit\n", "out/unclosed.txt\t3 B\tnot saved\tcofferdam://out/CALL_ID/unclosed.txt\n"},
		},
		{name: "javascript stdin", language: js, code: "console.log(require('fs').readFileSync(0, 'utf8'))", stdin: "in", blocks: []string{"in\n"}},
		{
			name: "script", language: js, blocks: []string{"true\n[ 2, 4 ]\n/\ntimer\n"},
			code: "if (require.main === module) console.log(true)\nimport('node:path').then(p => { console.log(p.sep); setTimeout(() => console.log('timer'), 5) });\n[1, 2].map(x => x * 2)",
		},
		{name: "last timer", language: js, code: "setTimeout(() => console.log('t'), 1)", blocks: []string{"t\n"}},
		{name: "last assignment", language: js, code: "let x\nx = 5"},
		{
			name: "module", language: js, blocks: []string{"/\nbox\n"},
			code: "import os from 'node:os'\nawait new Promise(done => setTimeout(done, 5))\nconsole.log(require('path').sep)\nos.hostname()",
		},
		{name: "javascript exit", language: js, code: "process.on('exit', () => console.log('bye')); process.exitCode = 3", exit: 3, blocks: []string{"bye\n"}},
		{name: "await for ever", language: js, code: "await new Promise(() => {})", exit: 13},
		{
			name: "shell", language: sh, code: "trap 'echo bye' EXIT\ncat | jq .a\necho oops >/dev/stderr\nexit 4", stdin: `{"a": 1}`,
			exit: 4, blocks: []string{"1\nbye\n", "oops\n"},
		},
		{name: "cat with no stdin", language: sh, code: "cat; echo $?", blocks: []string{"0\n"}},
		{name: "a server left running", language: sh, code: "sleep 1000 & echo started", blocks: []string{"started\n"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := c.Call(t, "run_code", harness.Args{"language": test.language, "code": test.code, "stdin": test.stdin})
			if r.Meta.ExitCode == nil || *r.Meta.ExitCode != test.exit || strings.ReplaceAll(strings.Join(r.Blocks(), "|"), r.Meta.CallID, "CALL_ID") != strings.Join(test.blocks, "|") {
				t.Errorf("want exit code %d and %q, got:\n%s", test.exit, test.blocks, r.Text)
			}
		})
	}

	t.Run("javascript error", func(t *testing.T) {
		r := c.Call(t, "run_code", harness.Args{"language": js, "code": "function f() { throw new Error('boom') }\nf()"})
		r.Want(t, tools.Failed, "Error: boom\n    at f (/work/main.js:1:22)\n    at /work/main.js:2:1\n\n")
	})
	t.Run("a million lines and then an error", func(t *testing.T) {
		r := c.Call(t, "run_code", harness.Args{"code": "for i in range(1_000_000): print(i)\n1/0"})
		r.Want(t, tools.Failed, "```\n0\n1\n", "\n999999\n", "ZeroDivisionError", "left out")
	})
	t.Run("each picture once", func(t *testing.T) {
		r := c.Call(t, "run_code", harness.Args{"code": script(t, "runcode/pictures.py")}).Want(t, tools.OK, "saved.png")
		if len(r.Images) != 3 {
			t.Errorf("%d pictures came back with:\n%s", len(r.Images), r.Text)
		}
	})
}

func TestNothingCarriesFromOneCallToTheNext(t *testing.T) {
	s := harness.Stdio(t, harness.Options{Args: []string{"--pool", "2", "--timeout", "4m"}, Env: []string{"SERVER_CANARY=of-the-server"}})
	c := s.Connect(t)
	run := func(language, code string) string {
		t.Helper()
		return c.Call(t, "run_code", harness.Args{"language": language, "code": code}).Want(t, tools.OK).Content()
	}

	t.Run("files, processes and variables", func(t *testing.T) {
		// The same look finds them in the call that left them.
		look, leave := script(t, "runcode/look.py"), script(t, "runcode/leave.py")
		const left = "/dev/shm/left /home/user/left /tmp/left /var/tmp/left /work/left sleep variable builtin\n"
		if got := run("python", leave+"\n"+look); got != left {
			t.Errorf("the call that left things found %q", got)
		}
		if got := run("python", look); got != "nothing\n" {
			t.Errorf("the next call found %q", got)
		}
	})

	t.Run("randomness", func(t *testing.T) {
		seen := map[string]string{}
		for range 3 {
			for _, program := range [][2]string{{"python", "random_plain.py"}, {"python", "random_data.py"}, {"javascript", "random.js"}, {"bash", "random.sh"}} {
				for line := range strings.Lines(run(program[0], script(t, "runcode/"+program[1]))) {
					source, value, _ := strings.Cut(line, " ")
					if other, again := seen[value]; again {
						t.Errorf("%s gave what %s had given: %s", source, other, value)
					}
					seen[value] = source
				}
			}
		}
		if len(seen) != 3*16 {
			t.Errorf("%d values: %v", len(seen), seen)
		}
	})

	t.Run("clock", func(t *testing.T) {
		for language, code := range map[string]string{
			"python":     "import time; print(int(time.time()))",
			"javascript": "console.log(Math.floor(Date.now() / 1000), Math.floor((performance.timeOrigin + performance.now()) / 1000))",
			"bash":       "echo $EPOCHSECONDS",
		} {
			before := time.Now().Unix()
			for _, word := range strings.Fields(run(language, code)) {
				if said, _ := strconv.ParseInt(word, 10, 64); said < before-1 || said > time.Now().Unix()+1 {
					t.Errorf("%s says %s, soon after %d", language, word, before)
				}
			}
		}
	})

	t.Run("the box has nothing of the host", func(t *testing.T) {
		const want = "user 1000\nCapEff:\t0000000000000000\ninterfaces lo\nroot read-only\nlimits out of reach\nnamespaces refused\ncanaries 0\n"
		if got := run("bash", script(t, "runcode/confined.sh")); got != want {
			t.Errorf("got:\n%swant:\n%s", got, want)
		}
	})
}
