package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestASessionsInterpretersFollowEachCallsNetwork(t *testing.T) {
	w := newNetworkWorld(t)
	everything := http.NewServeMux()
	everything.Handle("/hello", standin.API())
	everything.Handle("/simple/", registry.PythonIndex())
	everything.Handle("/packages/", registry.PythonIndex())
	api := w.serve(t, everything, w.ca, "api.test:443", "pip.test:443")
	s, c := w.start(t, "", harness.Heavy("--sessions", "1", "--pool", "1")...)
	run := func(language, code string) harness.Result {
		t.Helper()
		return c.Call(t, "run_code", harness.Args{"language": language, "code": code, "session": "s"})
	}

	// Each has read the certificates by the time that it fails.
	clients := map[string]string{
		"python": `import os, urllib.request as u
print(u.urlopen(u.Request("https://api.test/hello", headers={"Authorization": os.environ.get("API_KEY", "")})).read())`,
		"javascript": `require("tls").createSecureContext()
await (await fetch("https://api.test/hello", { headers: { "Authorization": process.env.API_KEY ?? "" } })).text()`,
		"bash": `curl -sS -H "Authorization: $API_KEY" https://api.test/hello`,
	}
	for language, code := range clients {
		run(language, code).Want(t, tools.Failed, "--allow-host api.test")
	}

	s.Home.WriteConfig(t, `version = 1
proxy_resolves = true
no_proxy = ["localhost", "127.0.0.1"]
allow_host = ["api.test"]
secret = ["API_KEY=api.test"]
[mirror]
pip = "https://pip.test/simple"
`)
	s.Signal(syscall.SIGHUP)
	s.WaitLog(t, "reloaded the policy")
	for language, code := range clients {
		for range 2 {
			before := len(api.Requests())
			run(language, code).Want(t, tools.OK, standin.Greeting)
			if got := api.Requests()[before:]; len(got) != 1 || !strings.Contains(fmt.Sprint(got), networkKey) {
				t.Errorf("%s did not send this call's placeholder: %+v", language, got)
			}
		}
	}

	run("python", "import standin").Want(t, tools.Failed, "%pip install standin")
	run("python", "%pip install -q standin>=0").Want(t, tools.OK)
	run("python", "import standin; standin.greeting").Want(t, tools.OK, standin.Greeting)
}
