//go:build clients

package realclients

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

const (
	madeUpKey = "made-up-key-for-a-stand-in"
	prompt    = "Go on."
)

// An app is one client, and what it takes to run it with no account.
type app struct {
	// name is init's, and program a path under node_modules.
	name, program string
	dialect
	// connect stores the config that init printed, and returns the variables that lead to the model.
	connect func(t *testing.T, d *desk, config string) []string
	// headless are the arguments for a run with no terminal.
	headless []string
	// form is set if the client can put a question to a person.
	form *form
}

// A form is how a person gets to one in the terminal, and the keys that answer it.
type form struct {
	args []string
	// unticked is on the screen while no is chosen.
	unticked string
	yes      []string
}

// The packages' install scripts are not run. They would only link to these programs.
var platform = "linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

var apps = []app{{
	name: "claude-code", program: "@anthropic-ai/claude-code-" + platform + "/claude", dialect: anthropic,
	connect: func(t *testing.T, d *desk, config string) []string {
		d.write(t, ".claude.json", with(t, config, object{
			"hasCompletedOnboarding": true, "customApiKeyResponses": object{"approved": []string{madeUpKey[len(madeUpKey)-20:]}},
			"projects": object{d.project: object{"hasTrustDialogAccepted": true}},
		}))
		return []string{"ANTHROPIC_BASE_URL=" + d.url, "ANTHROPIC_API_KEY=" + madeUpKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	},
	headless: []string{"-p", prompt, "--allowedTools", "mcp__cofferdam"},
	form:     &form{args: []string{prompt, "--allowedTools", "mcp__cofferdam"}, unticked: "Allow*:  No", yes: []string{"Space", "Down", "Enter"}},
}, {
	name: "codex", program: ".bin/codex", dialect: responses,
	connect: func(t *testing.T, d *desk, config string) []string {
		// A server that is slow to start must still be there for the first turn.
		d.write(t, "slow", "#!/bin/sh\nsleep 12\nexec '"+harness.Binary(t)+"' \"$@\"\n")
		config = strings.Replace(config, harness.Binary(t), d.home+"/slow", 1)
		// Codex's own question before each call is not what is tested.
		config = strings.Replace(config, "[mcp_servers.cofferdam]\n", "[mcp_servers.cofferdam]\ndefault_tools_approval_mode = 'approve'\n", 1)
		d.write(t, ".codex/config.toml", fmt.Sprintf(`model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false
[model_providers.stand-in]
name = "stand-in"
base_url = %q
env_key = "STAND_IN_KEY"
wire_api = "responses"
[projects.%q]
trust_level = "trusted"
%s`, d.url, d.project, config))
		return []string{"STAND_IN_KEY=" + madeUpKey}
	},
	headless: []string{"exec", "--skip-git-repo-check", prompt},
	form:     &form{args: []string{prompt}, unticked: "› 2. False", yes: []string{"Up", "Enter"}},
}, {
	name: "gemini", program: ".bin/gemini", dialect: gemini,
	connect: func(t *testing.T, d *desk, config string) []string {
		d.write(t, ".gemini/settings.json", with(t, config, object{
			"security": object{"auth": object{"selectedType": "gemini-api-key"}}, "privacy": object{"usageStatisticsEnabled": false},
		}))
		d.write(t, ".gemini/trustedFolders.json", encode(object{d.project: "TRUST_FOLDER"}))
		return []string{"GOOGLE_GEMINI_BASE_URL=" + d.url, "GEMINI_API_KEY=" + madeUpKey}
	},
	headless: []string{"-p", prompt, "--model", "gemini-2.5-pro", "--allowed-mcp-server-names", "cofferdam"},
}, {
	name: "opencode", program: "opencode-" + platform + "/bin/opencode", dialect: chat,
	connect: func(t *testing.T, d *desk, config string) []string {
		d.write(t, ".config/opencode/opencode.json", with(t, config, object{"model": "stand-in/model", "provider": object{"stand-in": object{
			"npm": "@ai-sdk/openai-compatible", "options": object{"baseURL": d.url, "apiKey": madeUpKey},
			"models": object{"model": object{"modalities": object{"input": []string{"text", "image"}, "output": []string{"text"}}}},
		}}}))
		return []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "npm_config_fetch_retries=0"}
	},
	headless: []string{"run", prompt},
}}

// with adds the printed config to a client's other settings.
func with(t *testing.T, config string, settings object) string {
	t.Helper()
	check(t, json.Unmarshal([]byte(config), &settings))
	return encode(settings)
}
