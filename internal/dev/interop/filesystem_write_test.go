//go:build interop

package interop

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// contents has the mode and the bytes of all that is under root.
func contents(t *testing.T, root string) map[string]string {
	t.Helper()
	all := map[string]string{}
	if err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			data, _ := os.ReadFile(path) // a folder has none
			all[strings.TrimPrefix(path, root)] = fmt.Sprint(info.Mode(), " ", string(data))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return all
}

// Each server gets a copy of one project, and the copies must stay the same.
func TestWritesAsTheReferenceFilesystemServerDoes(t *testing.T) {
	theirRoot, ourRoot := sampleProject(t), sampleProject(t)
	reference, home := startReferenceFilesystem(t, theirRoot), harness.NewHome(t)
	ours := harness.Stdio(t, harness.Options{
		Home: home, Token: home.Token(t, "--scope", "read_file,write_file"), Args: []string{"--pool", "0", "--compat", "filesystem", "--write", ourRoot},
	}).Connect(t, harness.Approver(func(string) bool { return true }))

	listed, err := reference.ListTools(t.Context(), mcp.ListToolsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	offered := ours.Tools(t)
	for _, theirs := range slices.DeleteFunc(listed.Tools, func(tool mcp.Tool) bool { return *tool.Annotations.ReadOnlyHint }) {
		mine, ok := offered[theirs.Name]
		if !ok {
			t.Fatalf("%s is not offered", theirs.Name)
		}
		shape := func(tool mcp.Tool) string {
			hints := tool.Annotations
			return fmt.Sprint(tool.InputSchema.Required, *hints.ReadOnlyHint, *hints.DestructiveHint, *hints.IdempotentHint, *hints.OpenWorldHint)
		}
		if shape(mine) != shape(theirs) {
			t.Errorf("%s has the required arguments and hints %s, want %s", theirs.Name, shape(mine), shape(theirs))
		}
		for name := range theirs.InputSchema.Properties {
			if mine.InputSchema.Properties[name] == nil {
				t.Errorf("%s lacks the argument %s", theirs.Name, name)
			}
		}
	}

	fenced := regexp.MustCompile("(?s)^`{3,}diff\n(.*?)`{3,}\n\n$")
	for _, call := range referenceWrites() {
		theirs, err := reference.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: call.tool, Arguments: call.args}})
		if err != nil {
			t.Fatal(err)
		}
		mine := ours.Call(t, call.tool, call.args)
		want := strings.ReplaceAll(fenced.ReplaceAllString(mcp.GetTextFromContent(theirs.Content[0]), "$1"), theirRoot, ourRoot)
		if theirs.IsError != (mine.Meta.Outcome != tools.OK) || !theirs.IsError && strings.TrimSuffix(mine.Content(), "\n") != strings.TrimSuffix(want, "\n") {
			t.Errorf("%s %v: ours says\n%s\nand the reference\n%s", call.tool, call.args, mine.Text, want)
		}
		if got, want := contents(t, ourRoot), contents(t, theirRoot); !maps.Equal(got, want) {
			maps.DeleteFunc(got, func(name, content string) bool { return want[name] == content })
			t.Fatalf("after %s %v, ours differs in %q", call.tool, call.args, got)
		}
	}
}

type toolCall struct {
	tool string
	args harness.Args
}

func referenceWrites() []toolCall {
	write := func(path, content string) toolCall {
		return toolCall{"write_file", harness.Args{"path": path, "content": content}}
	}
	edit := func(path string, dryRun bool, texts ...string) toolCall {
		edits := []harness.Args{}
		for pair := range slices.Chunk(texts, 2) {
			edits = append(edits, harness.Args{"oldText": pair[0], "newText": pair[1]})
		}
		return toolCall{"edit_file", harness.Args{"path": path, "edits": edits, "dryRun": dryRun}}
	}
	folder := func(path string) toolCall { return toolCall{"create_directory", harness.Args{"path": path}} }
	move := func(from, to string) toolCall {
		return toolCall{"move_file", harness.Args{"source": from, "destination": to}}
	}
	var long strings.Builder
	for i := range 40 {
		fmt.Fprintf(&long, "line %d;\n", i)
	}
	return []toolCall{
		write("new.txt", "é😀\n"), write("new.txt", "é😀\n"), write("new.txt", ""), write("_under", "replaced"), write("to-src/through.ts", "a\r\nb\r\n"),
		write("long.txt", long.String()), write("code.py", "def f():\n    a = 1\n    return a\n"), write("e\u0301clair.txt", "composed\n"),
		write("src", "a folder"), write("../outside", "x"), write("lines.txt/below", "x"), {"write_file", harness.Args{"path": "new.txt"}},

		edit("lines.txt", true, "two", "2"), edit("to-lines", false, "two\nthree", "2\n2.5\n3"), edit("lines.txt", false, "four", "4\n"),
		edit("long.txt", false, "line 2;\n", "", "line 30;", "thirty", "thirty", "$& and $1"),
		edit("long.txt", false, "line 10;", "ten", "line 18;", "eighteen"), edit("README.md", false, "make", "make test"),
		edit("code.py", false, "a = 1  \n  return a", "b = 2\n  return b"), edit("2.txt", false, "2", ""), edit("empty", false, "", "begun\n"),
		edit("10.txt", false, "10", "ten"), edit("lines.txt", false), edit("lines.txt", false, "one", "1", "absent", "x"),
		edit("gone", false, "a", "b"), edit("src", false, "a", "b"), edit("../outside", true, "a", "b"),

		folder("made"), folder("made"), folder("made/deep/er"), folder("."), folder("to-src"), folder("lines.txt"), folder("../outside"),

		move("Zebra.txt", "made/zebra.txt"), move("made", "void/made"), move("a name that is longer than thirty characters.bin", "big.bin"),
		move("lines.txt", "README.md"), move("gone", "here"), move("void", "void/inside"), move("README.md", "../outside"), move("README.md", "src"),
	}
}
