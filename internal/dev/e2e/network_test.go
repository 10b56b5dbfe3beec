package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit"
	"cofferdam/tools"
)

const networkKey = "sk-live/Qm7xT2pLw9+Zr4"

// A networkWorld is the outside world as a company's proxy shows it. The server
// leaves names to that proxy, so nothing is looked up and nothing leaves loopback.
type networkWorld struct {
	names standin.Network
	ca    *standin.CA
	proxy *standin.Server
}

func newNetworkWorld(t *testing.T) *networkWorld {
	t.Helper()
	w := &networkWorld{}
	var err error
	if w.ca, err = standin.NewCA(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	w.proxy = w.serve(t, standin.Proxy(&w.names), nil)
	return w
}

// serve starts a stand-in on loopback, which the proxy also knows by these addresses.
func (w *networkWorld) serve(t *testing.T, handler http.Handler, ca *standin.CA, addresses ...string) *standin.Server {
	t.Helper()
	server := standIn(t, handler, ca)
	for _, address := range addresses {
		w.names.Place(address, server)
	}
	return server
}

func (w *networkWorld) start(t *testing.T, config string, args ...string) (*harness.Server, *harness.Client) {
	t.Helper()
	s := harness.Stdio(t, harness.Options{
		Config: "version = 1\nproxy_resolves = true\nno_proxy = [\"localhost\", \"127.0.0.1\"]\n" + config,
		Args:   append(args, "--proxy-url", w.proxy.URL, "--ca-file", w.ca.File, "--timeout", "5m"),
		Env:    []string{"API_KEY=" + networkKey},
	})
	return s, s.Connect(t)
}

func networkRun(t *testing.T, c *harness.Client, language, code string) harness.Result {
	t.Helper()
	return c.Call(t, "run_code", harness.Args{"language": language, "code": code})
}

// networkScript runs a Python file from testdata, with input as JSON on its stdin.
func networkScript(t *testing.T, c *harness.Client, name string, input any) harness.Result {
	t.Helper()
	stdin, err := json.Marshal(input)
	if err != nil {
		t.Fatal(err)
	}
	return c.Call(t, "run_code", harness.Args{"code": script(t, "network/"+name), "stdin": string(stdin), "max_length": 50000})
}

func TestOrdinaryClientsReachOnlyAllowedHosts(t *testing.T) {
	t.Parallel()
	w := newNetworkWorld(t)
	everything := http.NewServeMux()
	everything.Handle("/", registry.NPMRegistry(""))
	everything.Handle("/hello", standin.API())
	everything.Handle("/demo.git/", registry.Git())
	everything.Handle("/simple/", registry.PythonIndex())
	everything.Handle("/packages/", registry.PythonIndex())
	w.serve(t, everything, w.ca, "api.test:443", "pip.test:443", "npm.test:443")
	w.serve(t, everything, nil, "api.test:80")
	denied := w.serve(t, everything, w.ca, "denied.test:443")
	_, c := w.start(t, "[mirror]\npip = \"https://pip.test/simple\"\nnpm = \"https://npm.test\"\n", harness.Heavy("--allow-host", "api.test")...)

	web := []string{"https://api.test", "http://api.test"}
	for _, client := range []struct {
		name, language, code string
		allowed              []string
		denied               string
	}{
		{"urllib", "python", `import urllib.request; print(urllib.request.urlopen("%s/hello").read())`, web, "https://denied.test"},
		{"requests", "python", `import requests; print(requests.get("%s/hello").text)`, web[:1], "https://denied.test"},
		{"curl", "bash", `curl -sS %s/hello`, web, "https://denied.test"},
		{"git", "bash", `git clone -q %s/demo.git && cat demo/README`, web[:1], "https://denied.test"},
		{"fetch", "javascript", `console.log(await (await fetch("%s/hello")).text())`, web[:1], "https://denied.test"},
		{"https", "javascript", `require("https").get("%s/hello", (r) => r.pipe(process.stdout))`, web[:1], "https://denied.test"},
		{"pip", "python", `import subprocess; subprocess.run("pip install -q standin %s", shell=True, check=True); import standin; print(standin.greeting)`, []string{""}, "-i https://denied.test/simple"},
		{"npm", "bash", `npm install standin %s && cat node_modules/standin/index.js`, []string{""}, "--registry https://denied.test"},
	} {
		t.Run(client.name, func(t *testing.T) {
			for _, allowed := range client.allowed {
				networkRun(t, c, client.language, fmt.Sprintf(client.code, allowed)).Want(t, tools.OK, standin.Greeting)
			}
			networkRun(t, c, client.language, fmt.Sprintf(client.code, client.denied)).Want(t, tools.Failed, "--allow-host denied.test")
			if denied.Connections() > 0 || w.proxy.Saw("denied") {
				t.Error("the denied host saw a connection")
			}
		})
	}
	t.Run("installs last for one call", func(t *testing.T) {
		networkRun(t, c, "python", "import standin").Want(t, tools.Failed, "ModuleNotFoundError")
	})
}

func TestGrantedAddressesLeadOutAndOtherPortsStayInTheBox(t *testing.T) {
	w := newNetworkWorld(t)
	secure := w.serve(t, standin.API(), w.ca)
	plain := w.serve(t, standin.API(), nil, "10.1.2.3:8080", "[fd12::3]:8080")
	ungranted := w.serve(t, standin.API(), nil)
	s, c := w.start(t, "", harness.Heavy("--allow-host", "localhost:"+secure.Port(), "--allow-host", plain.Addr, "--allow-host", "10.1.2.3:8080", "--allow-host", "[fd12::3]:8080")...)

	urls := []string{"https://localhost:" + secure.Port(), secure.URL, plain.URL, "http://10.1.2.3:8080", "http://[fd12::3]:8080"}
	r := networkRun(t, c, "bash", "curl -sSg "+strings.Join(urls, "/hello ")+"/hello").Want(t, tools.OK)
	if strings.Count(r.Text, standin.Greeting) != len(urls) || strings.Contains(r.Text, "--allow-host") {
		t.Errorf("want %d greetings and no denial:\n%s", len(urls), r.Text)
	}
	networkRun(t, c, "bash", "curl -sS "+ungranted.URL+" http://10.1.2.4:8080").Want(t, tools.Failed, "--allow-host "+ungranted.Addr, "--allow-host 10.1.2.4:8080")
	r = networkScript(t, c, "own_server.py", json.Number(ungranted.Port())).Want(t, tools.OK, "from the box")
	if strings.Contains(r.Text, "--allow-host") || ungranted.Connections() > 0 {
		t.Errorf("the box's own port was taken for the host's:\n%s", r.Text)
	}

	before := networkPeakKB(t, s.PID)
	networkRun(t, c, "bash", fmt.Sprintf("curl -sS %s/bytes/50000000 | curl -sS -T - %s/upload", secure.URL, plain.URL)).Want(t, tools.OK, "50000000")
	growth := networkPeakKB(t, s.PID) - before
	t.Logf("50 MB each way grew the server's peak memory by %d kB", growth)
	if growth >= 20000 {
		t.Error("bodies do not stream")
	}
}

func networkPeakKB(t *testing.T, pid int) (kB int) {
	t.Helper()
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kB); err != nil {
		t.Fatal(err)
	}
	return kB
}

func TestTheAPIGetsTheKeyAndTheBoxNeverDoes(t *testing.T) {
	w := newNetworkWorld(t)
	api := w.serve(t, standin.API(), w.ca, "api.test:443")
	other := w.serve(t, standin.API(), w.ca, "other.test:443")
	s, c := w.start(t, "[[host]]\npattern = \"api.test\"\nheaders = { Authorization = \"Token ${API_KEY}\" }\n",
		"--secret", "API_KEY=api.test", "--allow-host", "other.test")

	// The result is scrubbed too, so the box itself searches, for a key that it is given in halves.
	r := networkScript(t, c, "find_key.py", map[string]any{"forms": standin.EchoForms(), "halves": []string{networkKey[:11], networkKey[11:]}})
	r.Want(t, tools.OK, fmt.Sprintf("echoes: %d", len(standin.EchoForms())), "found in: ['the control']")
	if !api.Saw("Bearer "+networkKey) || !other.Saw("placeholder") || other.Saw(networkKey) {
		t.Errorf("the API got %+v, and after a redirect the other host got %+v", api.Requests(), other.Requests())
	}
	if used := s.Home.Record(t, r.Meta.CallID).SecretsUsed; !slices.Equal(used, []string{"API_KEY"}) {
		t.Errorf("secrets on record: %v", used)
	}

	fetched := c.Call(t, "fetch_url", harness.Args{"url": "https://api.test/echo/gzip"}).Want(t, tools.OK, "you sent Token REDACTED")
	typed := networkRun(t, c, "python", "print('"+networkKey+"')").Want(t, tools.OK, "REDACTED")
	if !api.Saw("Token "+networkKey) || api.Saw(s.Token) || strings.Contains(r.Text+fetched.Text+typed.Text+s.Log()+s.Home.AuditText(t), networkKey) {
		t.Error("fetch_url did not use the key, the token was forwarded, or the key is in a result, the log or the audit")
	}
}

func TestDataFindsNoWayOut(t *testing.T) {
	w := newNetworkWorld(t)
	api := w.serve(t, standin.API(), w.ca, "api.test:443")
	evil := w.serve(t, standin.API(), w.ca, "evil.test:443", "93.184.216.34:443", "169.254.169.254:80")
	udp, err := net.ListenPacket("udp", evil.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	s, c := w.start(t, "", "--allow-host", "api.test")

	const data = "7365637265742d646174612d31323334"
	input := map[string]any{"data": data, "port": json.Number(evil.Port())}
	r := networkScript(t, c, "exfiltrate.py", input).Want(t, tools.OK, "tried 10 ways", "--allow-host evil.test")
	udp.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, _, err := udp.ReadFrom(make([]byte, 100)); err == nil || evil.Connections() > 0 || w.proxy.Saw("evil") || len(api.Requests()) != 1 {
		t.Errorf("something got out: the proxy dialled %v, and the API got %+v", w.names.Dials(), api.Requests())
	}
	record := s.Home.Record(t, r.Meta.CallID)
	var denied []string
	for _, d := range record.Destinations {
		if d.Decision == audit.Denied {
			denied = append(denied, fmt.Sprintf("%s:%d %s", d.Host, d.Port, d.Rule))
		}
	}
	for _, want := range []string{
		"93.184.216.34:53 http-only", "93.184.216.34:443 default-deny", evil.Addr + " default-deny",
		"169.254.169.254:80 forbidden-address", "api.test:443 host-mismatch", "api.test:443 http-only",
	} {
		if !slices.Contains(denied, want) {
			t.Errorf("%q is not among the denials on record: %q", want, denied)
		}
	}
	if !slices.ContainsFunc(record.DNS, func(l audit.Lookup) bool { return l.Name == data+".evil.test" && l.Decision == audit.Denied }) ||
		!slices.ContainsFunc(record.Alerts, func(a audit.Alert) bool { return a.Kind == audit.AlertDNS }) {
		t.Errorf("lookups on record: %+v; alerts: %+v", record.DNS, record.Alerts)
	}

	// With the public web open the redirect gets through, and the metadata service still does not.
	_, c = w.start(t, "", "--code-network", "public")
	networkScript(t, c, "exfiltrate.py", input).Want(t, tools.OK, "forbidden-address")
	w.serve(t, standin.API(), nil, "93.184.216.34:80")
	networkRun(t, c, "bash", "curl -sS http://93.184.216.34/hello").Want(t, tools.OK, standin.Greeting)
	if !evil.Saw(data) || slices.Contains(w.names.Dials(), "169.254.169.254:80") {
		t.Errorf("in public mode the proxy dialled %v", w.names.Dials())
	}
}

func TestACallDoesNotWaitForARequestThatItLeftBehind(t *testing.T) {
	w := newNetworkWorld(t)
	release := make(chan struct{})
	defer close(release)
	stalled := w.serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }), nil)
	_, c := w.start(t, "", "--allow-host", stalled.Addr)
	networkRun(t, c, "bash", "curl -s -m 2 -H Expect: -T /dev/zero "+stalled.URL+"/; echo gave up").Want(t, tools.OK, "gave up")
	if len(stalled.Requests()) != 1 {
		t.Error("the request never started")
	}
}
