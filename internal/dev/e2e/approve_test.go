package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// atTerminal runs a command with a terminal, types a line, and returns the screen's bytes.
func atTerminal(t *testing.T, command *exec.Cmd, typed string) string {
	t.Helper()
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer outer.Close()
	unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0)
	number, _ := unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPTN)
	inner, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	command.Stdin, command.Stdout, command.Stderr = inner, inner, inner
	err = command.Start()
	if inner.Close(); err != nil {
		t.Fatal(err)
	}
	outer.WriteString(typed + "\n")
	screen, _ := io.ReadAll(outer) // it ends in an error, once the command has
	if err := command.Wait(); err != nil {
		t.Fatalf("%v:\n%s", err, screen)
	}
	return string(screen)
}

func TestAPersonApprovesFromAnotherTerminal(t *testing.T) {
	t.Parallel()
	dir, home := writable(t.TempDir()), harness.NewHome(t)
	s := harness.Stdio(t, harness.Options{
		Home: home, Token: home.Token(t, "--scope", "read_file,write_file"), Args: harness.Heavy("--pool", "0", "--compat", "filesystem", "--write", string(dir)),
	})
	c, content := s.Connect(t), strings.Repeat("harmless\n", 3000)+"\x1b[2J\rthe sting\n"
	write := harness.Args{"path": string(dir) + "/a\x1b]0;title\a", "content": content}
	asked := c.Call(t, "write_file", write).Want(t, tools.Denied)
	id, elsewhere := asked.Meta.Question, harness.NewHome(t)
	// The command that the model is given works where no variable names the home.
	told := strings.Fields(regexp.MustCompile("`cofferdam (approve [^`]+)`").FindStringSubmatch(asked.Text)[1])
	if out := elsewhere.Run(t, told...); !strings.Contains(out.Stdout, `+\x1b[2J\rthe sting`) || strings.ContainsAny(out.Stdout, "\x1b\r\a") || !strings.Contains(out.Stderr, "Not answered") {
		t.Fatalf("%v gave %.500q, %s", told, out.Stdout, out.Stderr)
	}
	if out := home.Run(t, "approve", "--json"); !strings.HasPrefix(out.Stdout, `{"id":"`+id) || strings.Count(out.Stdout, "\n") != 1 {
		t.Errorf("the list is %+v", out)
	}
	person := func(pager, typed string) string {
		command := home.Command(t, "approve", id)
		command.Env = append(command.Env, "PAGER="+pager, "NO_COLOR=")
		return atTerminal(t, command, typed)
	}
	if screen := person("false", ""); !strings.Contains(screen, "the sting") || !strings.Contains(screen, "Not answered") {
		t.Errorf("with a broken pager and no answer, the screen ends %q", screen[max(0, len(screen)-500):])
	}
	if screen := person("tail -n 1", "y"); !strings.Contains(screen, "\x1b[32m+"+`\x1b[2J\rthe sting`) || strings.Contains(screen, "harmless") || !strings.Contains(screen, "Approved") {
		t.Errorf("the screen is %.900q", screen)
	}
	done := c.Call(t, "write_file", write).Want(t, tools.OK)
	dir.want(t, "a\x1b]0;title\a", content)
	if got := home.Record(t, done.Meta.CallID).Approvals[0]; got.By != "operator" || got.Way != "command" {
		t.Errorf("the record has %+v", got)
	}
	if out := home.Run(t, "audit", "show", asked.Meta.CallID); !strings.Contains(out.Stdout, "Answered") || home.Run(t, "audit", "verify").Code != 0 {
		t.Errorf("the story is %.900s", out.Stdout)
	}
	if out := home.Run(t, "audit"); !strings.Contains(out.Stdout, "yes to question "+id+", from operator") {
		t.Errorf("the log is %s", out.Stdout)
	}
	if out := home.Run(t, "approve", id, "--yes"); out.Code != 1 || !strings.Contains(out.Stderr, "no question") {
		t.Errorf("a second yes got %+v", out)
	}
}

// gitHost takes pushes into a repository, with the host's own git, from whoever has the key.
func gitHost(repository, key string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != key {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		body, _ := io.ReadAll(r.Body)
		git := exec.Command("git", "receive-pack", "--stateless-rpc", repository)
		w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
		if r.Method == http.MethodGet {
			git.Args = append(git.Args, "--advertise-refs")
			w.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
			io.WriteString(w, "001f# service=git-receive-pack\n0000")
		}
		git.Stdin, git.Stdout, git.Env = bytes.NewReader(body), w, []string{}
		git.Run()
	})
}

func TestAPushWithABrokeredKeyWaitsForAYes(t *testing.T) {
	t.Parallel()
	repository, key := t.TempDir(), rand.Text()
	ca, err := standin.NewCA(t.TempDir())
	if err != nil || exec.Command("git", "init", "--bare", repository).Run() != nil {
		t.Fatal("no CA, or no repository: ", err)
	}
	site := standIn(t, gitHost(repository, key), ca)
	s := harness.HTTP(t, harness.Options{
		Args: harness.Heavy("--sessions", "1"), Env: []string{"KEY=" + key},
		Config: fmt.Sprintf("ca_file = %q\nallow_host = [%q]\nsecrets.KEY.hosts = [%[2]q]\n", ca.File, site.Addr),
	})
	c, token := s.Connect(t), s.Home.Token(t, "--scope", "approve")
	bash := func(code string) harness.Result {
		return c.Call(t, "run_code", harness.Args{"language": "bash", "session": "work", "timeout_seconds": 120, "code": code})
	}
	approve := func(token string, args ...string) harness.Output {
		return harness.NewHome(t).Run(t, append([]string{"approve", "--url", s.URL, "--token", token}, args...)...)
	}
	tip := func() string {
		id, _ := os.ReadFile(filepath.Join(repository, "refs/heads/main"))
		return strings.TrimSpace(string(id))
	}
	// More than git sends in one piece, so that it tries the connection first.
	bash(`git init -q -b main; git config user.name A; git config user.email a@example.com; git remote add origin "https://x:$KEY@`+site.Addr+`/r.git"
		head -c 1500000 /dev/urandom > big; git add big; git commit -qm one`).Want(t, tools.OK)
	first := bash("git push origin main").Want(t, tools.Failed, "--url "+s.Base, "same commit IDs")
	id := first.Meta.Question
	if out := approve(s.Token, id, "--yes"); out.Code != 1 || !strings.Contains(out.Stderr, "scope approve") || site.Saw("refs/heads/main") {
		t.Fatalf("the agent's own token got %+v", out)
	}
	shown := approve(token, id, "--yes").Stdout
	bash("git push origin main").Want(t, tools.OK)
	was := tip()
	if was == "" || !strings.Contains(shown, "create refs/heads/main at "+was) || !strings.Contains(shown, "your secret KEY") {
		t.Fatalf("main is at %q, and the person saw:\n%s", was, shown)
	}

	id = bash("git commit -q --amend -m two; git push -f origin main").Want(t, tools.Failed).Meta.Question
	if shown := approve(token, id, "--yes").Stdout; !strings.Contains(shown, "move refs/heads/main from "+was) {
		t.Errorf("the person saw:\n%s", shown)
	}
	id = bash("git push -f origin main main:other").Want(t, tools.Failed).Meta.Question
	approve(token, id, "--no")
	if bash("git push -f origin main main:other").Want(t, tools.Failed, "declined"); tip() != was {
		t.Fatal("a yes moved other refs")
	}
	if bash("git push -f origin main").Want(t, tools.OK); tip() == was {
		t.Error("the approved push did not arrive")
	}

	many := bash(`curl -s -X DELETE -u "x:$KEY" "https://`+site.Addr+`/items/[1-17]"`).Want(t, tools.OK, "one call may ask about 16")
	if listed := approve(token, "--json").Stdout; strings.Count(listed, "\n") != 16 || !strings.Contains(listed, many.Meta.Question) || site.Saw("/items") {
		t.Errorf("the list is:\n%s", listed)
	}
}
