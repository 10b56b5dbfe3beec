package e2e

import (
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestFindInAFolderAndALog(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		".git/HEAD": "ref: refs/heads/needle\n", ".gitignore": "build/\n",
		"build/out.js": "needle IGNORED\n", ".env": "needle=DENIED\n",
		"notes/plan.md": "# Plan\n\n## Pumps\n\nThe needle valve.\n", "wide.txt": "\xff\xfen\x00e\x00e\x00d\x00l\x00e\x00 \x00W\x00\n\x00",
		"picture.png": "\x89PNG\r\n\x1a\n\x00needle", "report.pdf": string(sample.PDF("A needle in a report")),
		"logs/big.log": strings.Repeat("INFO a request was served\n", 200_000) + "ERROR needle\n",
	}
	for _, name := range strings.Fields("a b c d e f g h") {
		files["many/"+name] = "hay " + name + "\n"
	}
	root := folderWith(t, files)
	client := harness.Stdio(t, harness.Options{Args: []string{"--root", root}}).Connect(t)
	find := func(path, pattern string, more harness.Args) harness.Result {
		more["path"], more["find"] = root+"/"+path, pattern
		return client.Call(t, "read_file", more)
	}

	all := find("", "needle", harness.Args{}).Want(t, tools.OK, "4 lines matched", "notes/plan.md offset=3, under: Pumps", "5: The needle valve.",
		"1: needle W", "200001: ERROR needle", "under: Page 1", "git ignores them: `build", "1 path on the deny list", "no text: picture.png")
	if strings.Contains(all.Text, "IGNORED") || strings.Contains(all.Text, "DENIED") {
		t.Errorf("got\n%s", all.Text)
	}
	find("build/out.js", "needle", harness.Args{}).Want(t, tools.OK, "IGNORED")
	find(".env", "needle", harness.Args{}).Want(t, tools.Denied)
	find("many", "hay", harness.Args{"max_length": 80}).Want(t, tools.OK, "8 lines matched", "hay c", "offset=4.")
	find("many", "hay", harness.Args{"offset": 8}).Want(t, tools.OK, "```\n--- h offset=1\n1: hay h\n```")
}
