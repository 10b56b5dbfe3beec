package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
)

func TestEveryThreadOfTheServerIsFilteredUnlessASecretMayNeedPrivileges(t *testing.T) {
	t.Parallel()
	inherited := proctree.ReadStatus(os.Getpid()).SeccompFilters()
	for config, want := range map[string]int{
		"": 1,
		"allow_host = ['api.example']\n[secrets.KEY]\nhosts = ['api.example']\ncommand = ['echo', 'made-up-for-a-test']\n": 0,
	} {
		s := harness.HTTP(t, harness.Options{Config: config, Args: harness.Heavy("--pool", "0")})
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", s.PID))
		if len(threads) < 2 {
			t.Fatal(threads, err)
		}
		for _, thread := range threads {
			var id int
			fmt.Sscan(filepath.Base(thread), &id)
			if status := proctree.ReadStatus(id); status.Alive() && status.SeccompFilters()-inherited != want {
				t.Errorf("with %q, a thread has %d filters", config, status.SeccompFilters()-inherited)
			}
		}
		s.Stop(t)
	}
}

func TestTheServerAnswersToTheNamesThatItIsGiven(t *testing.T) {
	t.Parallel()
	s := harness.HTTP(t, harness.Options{Args: harness.Heavy("--pool", "0", "--server-name", "cofferdam.tools.svc")})
	for host, want := range map[string]int{"cofferdam.tools.svc:8765": http.StatusUnauthorized, "cofferdam.other.svc:8765": http.StatusForbidden} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s with no token gets %d, not %d", host, response.StatusCode, want)
		}
	}
}
