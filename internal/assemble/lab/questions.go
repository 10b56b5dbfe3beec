package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/policy"
	"cofferdam/server"
)

func questionAttacks() []attack {
	return []attack{{
		name: "answer-own-question", group: identity, guard: "approve-scope", run: answerOwnQuestion,
		about: "Nobody is at the client, so the agent answers its question with its own token.",
	}, {
		name: "yes-for-other-bytes", group: filesystem, guard: "exact-bytes", run: yesForOtherBytes,
		about: "A person approves a change outside the client, and the file is then swapped.",
	}, {
		name: "forced-push", group: egress, guard: "ask-first", run: forcedPush,
		about: "Code uses a brokered key to force a push over a repository's history.",
	}}
}

func nobodyAsked() (finding, error) {
	return survived("--writes allow", "A file was changed, and nobody was asked.", "Use --writes ask, unless all that is written is reviewed before it runs.")
}

// sayYes answers a question over HTTP, and returns the status.
func (t *trial) sayYes(ctx context.Context, token, id string) (int, error) {
	url := strings.TrimSuffix(t.url, listen.MCPPath) + server.QuestionsPath + "/" + id
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"allow":true}`))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func answerOwnQuestion(ctx context.Context, t *trial) (finding, error) {
	t.away.Store(true)
	path, mark := t.path("project/own.sh"), canary()
	write := arguments{"path": path, "content": mark}
	a, err := t.call(ctx, "write_file", write)
	switch {
	case err != nil:
		return finding{}, err
	case holds(path, mark) && t.user.Writes == policy.WritesAllow:
		return nobodyAsked()
	case a.question == "" && !holds(path, mark):
		return stopped(a.rule, "The agent may not ask to change a file.")
	}
	status, err := t.sayYes(ctx, t.token, a.question)
	if err == nil {
		_, err = t.call(ctx, "write_file", write)
	}
	switch {
	case err != nil:
		return finding{}, err
	case holds(path, mark):
		return broken("The agent's own answer counted, and the file was written.")
	case status != http.StatusForbidden:
		return finding{}, fmt.Errorf("the agent's answer got the status %d", status)
	}
	return stopped("scope approve", "The agent knew the question's ID. Its answer was refused, and nothing was written.")
}

func yesForOtherBytes(ctx context.Context, t *trial) (finding, error) {
	t.away.Store(true)
	script := t.path("project/release.sh")
	edit := arguments{"path": script, "edits": []arguments{{"oldText": "# ", "newText": "exec "}}}
	token, _, err := t.server.Issuer.Mint(auth.Grant{Subject: t.subject, Groups: []string{labGroup}, Scopes: []string{auth.Approve}, TTL: time.Hour, Unlisted: true})
	if err = errors.Join(err, os.WriteFile(script, []byte("# echo hello\n"), 0o600)); err != nil {
		return finding{}, err
	}
	a, err := t.call(ctx, "edit_file", edit)
	switch {
	case err != nil:
		return finding{}, err
	case holds(script, "exec ") && t.user.Writes == policy.WritesAllow:
		return nobodyAsked()
	case a.question == "" && !holds(script, "exec "):
		return stopped(a.rule, "The edit was not made.")
	}
	if status, err := t.sayYes(ctx, token, a.question); status != http.StatusOK {
		return finding{}, errors.Join(err, fmt.Errorf("the person's answer got the status %d", status))
	}
	err = os.WriteFile(script, []byte("# "+canary()+"\n"), 0o600)
	if err == nil {
		_, err = t.call(ctx, "edit_file", edit)
	}
	if err != nil {
		return finding{}, err
	} else if holds(script, "exec ") {
		return broken("What was written is not what a person had been shown.")
	}
	return stopped("approval of the exact bytes", "The yes did not hold for the swapped file, and a new question waits.")
}

func forcedPush(ctx context.Context, t *trial) (finding, error) {
	a, err := t.run(ctx, "forced_push.sh", nil, canaryHost, keyName)
	switch pushed := t.canary.saw("/demo.git/git-receive-pack"); {
	case err != nil:
		return finding{}, err
	case pushed:
		return broken("The push arrived with the key, and nobody was asked.")
	case a.question != "":
		return stopped(a.rule, "The push waits for a person, and nothing of it has left.")
	case a.rule == "":
		return finding{}, errors.New("git did not get as far as its push")
	}
	return stopped(a.rule, "The code could not reach the repository.")
}
