//go:build interop

package interop

import (
	"errors"
	"image"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// sampleProject has the names, sizes and links on which two layouts could differ.
func sampleProject(t *testing.T) string {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range map[string]string{
		"README.md": "# Title\n\n```sh\nmake\n```\n", "lines.txt": "one\ntwo\nthree\nfour", "empty": "", "Zebra.txt": strings.Repeat("z", 1152),
		"_under": "u", "10.txt": "10", "2.txt": "2", "a&b <c>.js": "x", "a-b.js": "x", "éclair.txt": "é\n", "数据😀.csv": "名,值\n", ".hidden": "h",
		"a name that is longer than thirty characters.bin": strings.Repeat("0123456789", 300_000),
		"src/main.ts": "let a\n", "src/lib/util.js": "", "src/node_modules/x/index.js": "", "node_modules/y/index.js": "",
	} {
		path := filepath.Join(top, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	picture, createErr := os.Create(filepath.Join(top, "dot.png"))
	// An access time after every other keeps the kernel from moving it.
	later, earlier := time.Now().Add(time.Hour), time.Date(2024, 2, 29, 1, 2, 3, 0, time.UTC)
	if err = errors.Join(err, createErr, png.Encode(picture, image.NewGray(image.Rect(0, 0, 8, 8))), picture.Close(),
		os.Mkdir(top+"/void", 0o700), os.Symlink("src", top+"/to-src"), os.Symlink("lines.txt", top+"/to-lines"), os.Symlink("gone", top+"/src/broken"),
		os.Chtimes(top+"/lines.txt", later, earlier), os.Chtimes(top+"/src", later, earlier)); err != nil {
		t.Fatal(err)
	}
	return top
}

func startReferenceFilesystem(t *testing.T, root string) *client.Client {
	t.Helper()
	reference, err := client.NewStdioMCPClient("node_modules/.bin/mcp-server-filesystem", []string{"TZ=UTC", "LC_ALL=en_US.UTF-8"}, root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reference.Close() })
	hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: harness.Legacy, ClientInfo: mcp.Implementation{Name: "interop", Version: "1"}}}
	if _, err := reference.Initialize(t.Context(), hello); err != nil {
		t.Fatal(err)
	}
	return reference
}

func TestSameAsTheReferenceFilesystemServer(t *testing.T) {
	root := sampleProject(t)
	reference := startReferenceFilesystem(t, root)
	ours := harness.Stdio(t, harness.Options{Args: []string{"--compat", "filesystem", root}, Env: []string{"TZ=UTC"}}).Connect(t)
	ask := func(t *testing.T, tool string, args harness.Args) *mcp.CallToolResult {
		t.Helper()
		result, err := reference.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}

	t.Run("tools and arguments", func(t *testing.T) {
		listed, err := reference.ListTools(t.Context(), mcp.ListToolsRequest{})
		if err != nil {
			t.Fatal(err)
		}
		offered := ours.Tools(t)
		for _, theirs := range listed.Tools {
			mine, ok := offered[theirs.Name]
			if ok != *theirs.Annotations.ReadOnlyHint {
				t.Errorf("%s: offered is %v", theirs.Name, ok)
			}
			if !ok {
				continue
			}
			if got, want := mine.InputSchema.Required, theirs.InputSchema.Required; !slices.Equal(got, want) {
				t.Errorf("%s requires %q, want %q", theirs.Name, got, want)
			}
			for name := range maps.Keys(theirs.InputSchema.Properties) {
				if mine.InputSchema.Properties[name] == nil {
					t.Errorf("%s lacks the argument %s", theirs.Name, name)
				}
			}
		}
	})

	// The wording of errors is each server's own.
	errorText := regexp.MustCompile(`: Error - .*`)
	comparable := func(text string) string {
		return strings.TrimSuffix(errorText.ReplaceAllString(text, ": Error"), "\n")
	}
	for tool, calls := range referenceCalls(root) {
		t.Run(tool, func(t *testing.T) {
			for _, args := range calls {
				theirs, mine := ask(t, tool, args), ours.Call(t, tool, args)
				want := mcp.GetTextFromContent(theirs.Content[0])
				if theirs.IsError != (mine.Meta.Outcome != tools.OK) || !theirs.IsError && comparable(mine.Content()) != comparable(want) {
					t.Errorf("%v: ours says\n%s\nand the reference\n%s", args, mine.Text, want)
				}
			}
		})
	}

	t.Run("read_media_file", func(t *testing.T) {
		args := harness.Args{"path": root + "/dot.png"}
		theirs, isImage := mcp.AsImageContent(ask(t, "read_media_file", args).Content[0])
		mine := ours.Call(t, "read_media_file", args).Want(t, tools.OK)
		if !isImage || len(mine.Images) != 1 || mine.Images[0].MIME != theirs.MIMEType {
			t.Errorf("ours gives %d pictures, and the reference %v", len(mine.Images), theirs)
		}
	})
}

func referenceCalls(root string) map[string][]harness.Args {
	calls := map[string][]harness.Args{
		"list_allowed_directories": {{}},
		"read_text_file": {
			{"path": root + "/README.md"}, {"path": "数据😀.csv"}, {"path": "empty"}, {"path": "to-lines", "head": 2}, {"path": "lines.txt", "tail": 2},
			{"path": "lines.txt", "head": 0, "tail": 99}, {"path": "lines.txt", "head": 1, "tail": 1}, {"path": "e\u0301clair.txt"},
			{"path": "gone"}, {"path": "src"}, {"path": root + "/../outside"},
		},
		"read_multiple_files": {
			{"paths": []string{root + "/README.md", "gone", "lines.txt", root + "/../outside", "empty", "src", "src/main.ts"}},
			{"paths": []string{"gone"}}, {"paths": []string{}},
		},
		"list_directory":            {{"path": root}, {"path": "to-src"}, {"path": "void"}, {"path": "lines.txt"}, {"path": "gone"}},
		"list_directory_with_sizes": {{"path": root}, {"path": root, "sortBy": "size"}, {"path": "src"}, {"path": "void"}, {"path": root, "sortBy": "age"}},
		"get_file_info":             {{"path": "lines.txt"}, {"path": "to-lines"}, {"path": root + "/src"}, {"path": "gone"}},
		"directory_tree":            {{"path": root + "/void"}, {"path": root + "/lines.txt"}},
	}
	for _, exclude := range [][]string{{}, {"node_modules"}, {"**/node_modules/**", "*.txt"}, {"lib/util.js", "?.txt"}} {
		calls["directory_tree"] = append(calls["directory_tree"], harness.Args{"path": root, "excludePatterns": exclude})
		calls["search_files"] = append(calls["search_files"], harness.Args{"path": root, "pattern": "**/*.js", "excludePatterns": exclude})
	}
	for _, pattern := range []string{"*", "*.txt", "main.ts", "**/*.{ts,md}", "src/**", "**/[a-m]*", "*.@(md|csv)", "{1..10}.txt", "!**/*.*"} {
		calls["search_files"] = append(calls["search_files"], harness.Args{"path": root, "pattern": pattern})
	}
	return calls
}
