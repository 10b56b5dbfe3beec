package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/assemble/clients"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/valkeytest"
)

// wantExit runs a command, and ends the test unless it exits with this code and
// prints something that matches each pattern.
func wantExit(t *testing.T, home *harness.Home, code int, args []string, patterns ...string) harness.Output {
	t.Helper()
	out := home.Run(t, args...)
	all := out.Stdout + out.Stderr
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(all) {
			t.Fatalf("%v printed nothing like %s:\n%s", args, pattern, all)
		}
	}
	if out.Code != code {
		t.Fatalf("%v exited with %d, want %d:\n%s", args, out.Code, code, all)
	}
	return out
}

// runAsPasted starts the server as a client would from this config, and has it add.
func runAsPasted(t *testing.T, config string, env ...string) {
	t.Helper()
	c := connectAsPasted(t, config, env...)
	defer c.Close()
	wantCall(t, c, "run_code", harness.Args{"code": "print(1200 + 34)"}, "1234")
}

func connectAsPasted(t *testing.T, config string, env ...string) *client.Client {
	t.Helper()
	var parsed struct{ MCPServers map[string]clients.Launch }
	if err := json.Unmarshal([]byte(config), &parsed); err != nil {
		t.Fatalf("%v in %s", err, config)
	}
	launch := parsed.MCPServers["cofferdam"]
	for name, value := range launch.Env {
		env = append(env, name+"="+value)
	}
	c, err := client.NewStdioMCPClient(launch.Command, append(env, "COFFERDAM_POOL=0"), launch.Args...)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Initialize(t.Context(), mcp.InitializeRequest{}); err != nil {
		c.Close()
		t.Fatal(err)
	}
	return c
}

func wantCall(t *testing.T, c *client.Client, tool string, args harness.Args, want string) {
	t.Helper()
	result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}})
	if err != nil || result.IsError || !strings.Contains(fmt.Sprint(result.Content), want) {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestInitGivesAConfigThatWorks(t *testing.T) {
	home := harness.NewHome(t)
	tokenFile, configFile := filepath.Join(home.Dir, "client.token"), filepath.Join(home.Dir, "cofferdam.toml")
	first := wantExit(t, home, 0, []string{"init", "--client", "claude-code"}, `\.mcp\.json`)
	token, _ := os.ReadFile(tokenFile)
	if info, err := os.Stat(tokenFile); err != nil || info.Mode() != 0o600 || strings.Contains(first.Stdout+first.Stderr, strings.TrimSpace(string(token))) {
		t.Fatalf("the token is not private: %v, %v", info, err)
	}
	if example, _ := os.ReadFile(configFile); !bytes.Contains(example, []byte("# ")) {
		t.Fatalf("the config file is %q", example)
	}
	runAsPasted(t, first.Stdout)

	const edited = "http = \"127.0.0.1:0\"\n"
	home.WriteConfig(t, edited)
	second := wantExit(t, home, 0, []string{"init"})
	renewed, _ := os.ReadFile(tokenFile)
	if kept, _ := os.ReadFile(configFile); string(kept) != edited || bytes.Equal(renewed, token) {
		t.Fatalf("the second run left the config as %q, or did not renew the token", kept)
	}
	runAsPasted(t, second.Stdout)
	wantExit(t, home, 2, []string{"init", "--client", "emacs"}, "claude-desktop")
}

func TestExampleConfigWorksGivenAToken(t *testing.T) {
	example, err := os.ReadFile("../../../mcp.json.example")
	if err != nil {
		t.Fatal(err)
	}
	home := harness.NewHome(t)
	t.Setenv("PATH", filepath.Dir(harness.Binary(t))+":"+os.Getenv("PATH"))
	runAsPasted(t, regexp.MustCompile(`PASTE[^"]*`).ReplaceAllString(string(example), home.Token(t)), "COFFERDAM_HOME="+home.Dir)
}

func TestDoctor(t *testing.T) {
	doctor := []string{"doctor"}
	wantExit(t, harness.NewHome(t), 0, []string{"doctor", "--root", "/no/such/folder"},
		`ok +trial`, `warn +config .*/no/such/folder`, "can serve. Isolation: "+cmp.Or(os.Getenv("COFFERDAM_TEST_DRIVER"), "(qemu|firecracker)"))

	t.Run("bad config", func(t *testing.T) {
		home := harness.NewHome(t)
		home.WriteConfig(t, "\ntimeuot = \"5s\"\n")
		wantExit(t, home, 1, doctor, `FAIL +config .*cofferdam.toml:2`, `ok +jail`)
		home.WriteConfig(t, "secret = [\"NOT_SET_ANYWHERE=api.example\"]\n")
		wantExit(t, home, 1, doctor, `FAIL +config .*NOT_SET_ANYWHERE`)
	})
	t.Run("nothing installed", func(t *testing.T) {
		home := harness.NewHome(t)
		home.Env = []string{"PATH=" + t.TempDir()}
		wantExit(t, home, 1, []string{"doctor", "--driver", "auto"}, `FAIL .*apt-get install qemu-system-(x86|arm)`, `FAIL .*apt-get install bubblewrap`)
	})
	t.Run("shared state", func(t *testing.T) {
		store := valkeytest.Start(t)
		unbuilt := []string{"doctor", "--cache", t.TempDir(), "--state", store.URL}
		wantExit(t, harness.NewHome(t), 0, unbuilt, `ok +state`)
		store.Do("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru")
		wantExit(t, harness.NewHome(t), 1, unbuilt, `FAIL +state .*noeviction`)
	})
	t.Run("no image", func(t *testing.T) {
		cache := t.TempDir()
		wantExit(t, harness.NewHome(t), 0, []string{"doctor", "--cache", cache}, `warn +image .*cofferdam image build`)
		wantExit(t, harness.NewHome(t), 1, []string{"doctor", "--cache", cache, "--image", "typo"}, `FAIL +image .*--name typo`)
	})
	t.Run("wrong guest binary", func(t *testing.T) {
		dir := t.TempDir()
		host, err1 := os.ReadFile(harness.Binary(t))
		guest, err2 := os.ReadFile(harness.Binary(t) + "-guest")
		if err := errors.Join(err1, err2, os.WriteFile(dir+"/cofferdam", host, 0o700)); err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			content []byte
			want    string
		}{{nil, "no such file"}, {[]byte("#!/bin/sh\n"), "some other program"}, {append(guest, 0), "does not match"}} {
			if c.content != nil {
				os.WriteFile(dir+"/cofferdam-guest", c.content, 0o700)
			}
			out, err := exec.Command(dir+"/cofferdam", "doctor", "--home", t.TempDir()).Output()
			if err == nil || !regexp.MustCompile(`FAIL +guest binary .*`+c.want+`.*one build`).Match(out) {
				t.Errorf("want %q; got %v and\n%s", c.want, err, out)
			}
		}
	})
}

func TestVersionAndCompletion(t *testing.T) {
	wantExit(t, harness.NewHome(t), 0, []string{"--version"}, `^cofferdam \d+\.\d+\S*\n$`)
	for typed, want := range map[string]string{
		"im":                       "image",
		"comp":                     "completion",
		"--home /tmp image i":      "import",
		"--home = /tmp image e":    "export",
		"serve --pool 2 --allow-h": "--allow-host",
		"init --client cl":         "claude-code claude-desktop",
		"completion ''":            "bash zsh fish",
		"serve --ca-file ''":       "",
	} {
		const script = `source <("$0" completion bash); COMP_WORDS=("$0" %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _cofferdam; echo "${COMPREPLY[*]}"`
		got, err := exec.Command("bash", "-c", fmt.Sprintf(script, typed), harness.Binary(t)).CombinedOutput()
		if err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%s completes to %q, %v; want %q", typed, got, err, want)
		}
	}
}
