package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// compatWant checks all that is in a result's fence, but for its last line end.
func compatWant(t *testing.T, r harness.Result, want string) {
	t.Helper()
	if got := r.Want(t, tools.OK).Content(); strings.TrimSuffix(got, "\n") != strings.TrimSuffix(want, "\n") {
		t.Errorf("got\n%s\nwant in the fence\n%s", r.Text, want)
	}
}

func TestCompatFilesystem(t *testing.T) {
	var dot bytes.Buffer
	must(t, png.Encode(&dot, image.NewGray(image.Rect(0, 0, 8, 8))))
	long := strings.Repeat("строка of a long file\n", 1500)
	files := map[string]string{
		"root/a.txt": "one\ntwo\nthree\n", "root/src/b.js": "let b", "root/.env": "canary", "root/out": "-> ../outside", "outside/c.js": "canary",
		"root/media/dot.png": dot.String(), "root/media/long.txt": long, "root/media/song.mp3": "ID3\x04\x00\x00\x00\x00\x00\x02\x00\x00\xff\xfb",
	}
	for i := range 1000 {
		files[fmt.Sprintf("many/file-%04d", i)] = ""
	}
	top := folderWith(t, files)
	root := top + "/root"
	server := harness.HTTP(t, harness.Options{Args: []string{"--compat", "filesystem", root, top + "/many"}})
	client := server.Connect(t)
	type args = harness.Args

	t.Run("the read-only tools are offered, under read_file's scope", func(t *testing.T) {
		reader := server.Connect(t, harness.Token(server.Home.Token(t, "--scope", "read_file")))
		want := []string{
			"directory_tree", "get_file_info", "list_allowed_directories", "list_directory", "list_directory_with_sizes",
			"read_file", "read_media_file", "read_multiple_files", "read_text_file", "search_files",
		}
		if got := slices.Sorted(maps.Keys(reader.Tools(t))); !slices.Equal(got, want) {
			t.Errorf("offered %q", got)
		}
		compatWant(t, reader.Call(t, "list_allowed_directories", nil), "Allowed directories:\n"+root+"\n"+top+"/many")

		other := server.Connect(t, harness.Token(server.Home.Token(t, "--scope", "fetch_url")))
		if r, err := other.Try(t.Context(), "list_allowed_directories", nil); err == nil || len(other.Tools(t)) != 1 {
			t.Errorf("without the scope: %s", r.Text)
		}
	})

	t.Run("formats", func(t *testing.T) {
		compatWant(t, client.Call(t, "read_text_file", args{"path": "a.txt", "head": 2}), "one\ntwo")
		compatWant(t, client.Call(t, "read_text_file", args{"path": "a.txt", "head": 0, "tail": 2}), "two\nthree")
		client.Call(t, "read_text_file", args{"path": "a.txt", "head": 1, "tail": 1}).Want(t, tools.Invalid, "both head and tail")
		client.Call(t, "read_text_file", args{"path": "src"}).Want(t, tools.Failed, "list_directory")
		compatWant(t, client.Call(t, "list_directory", args{"path": root}), "[FILE] a.txt\n[DIR] media\n[DIR] src")
		client.Call(t, "list_directory", args{"path": "a.txt"}).Want(t, tools.Invalid, "not a folder")
		client.Call(t, "list_directory_with_sizes", args{"path": root, "sortBy": "size"}).Want(t, tools.OK, "Total: 1 files, 2 directories\nCombined size: 14 B")
		compatWant(t, client.Call(t, "directory_tree", args{"path": root, "excludePatterns": []string{"media", "src"}}),
			"[\n  {\n    \"name\": \"a.txt\",\n    \"type\": \"file\"\n  }\n]")
		compatWant(t, client.Call(t, "search_files", args{"path": root, "pattern": "**/*.{js,env}"}), root+"/src/b.js")
		client.Call(t, "get_file_info", args{"path": "a.txt"}).Want(t, tools.OK, "size: 14\ncreated: ", "isFile: true\npermissions: 600")
		if r := client.Call(t, "read_media_file", args{"path": "media/dot.png"}).Want(t, tools.OK); len(r.Images) != 1 {
			t.Errorf("%d pictures came back", len(r.Images))
		}
		client.Call(t, "read_media_file", args{"path": "media/song.mp3"}).Want(t, tools.Failed, "audio/mpeg", "14 bytes")
	})

	t.Run("every tool has read_file's guards", func(t *testing.T) {
		for _, tool := range []string{"read_text_file", "read_media_file", "list_directory", "list_directory_with_sizes", "directory_tree", "get_file_info"} {
			client.Call(t, tool, args{"path": root + "/out"}).Want(t, tools.Denied, "outside-roots")
			client.Call(t, tool, args{"path": root + "/.env"}).Want(t, tools.Denied, "deny-list")
		}
		client.Call(t, "search_files", args{"path": top, "pattern": "**"}).Want(t, tools.Denied, "outside-roots")
		narrow := server.Connect(t, harness.Roots("file://"+root+"/src", "file://"+top+"/outside"))
		compatWant(t, narrow.Call(t, "list_allowed_directories", nil), "Allowed directories:\n"+root+"/src")
	})

	t.Run("one bad file does not stop the others", func(t *testing.T) {
		r := client.Call(t, "read_multiple_files", args{"paths": []string{"a.txt", "gone", ".env", "media/dot.png", "src", "src/b.js"}})
		sections := strings.Split(r.Want(t, tools.OK, "Read 2 of 6").Content(), "\n---\n")
		want := []string{"a.txt:\none\ntwo\nthree\n\n", "gone: Error - ", ".env: Error - ", "media/dot.png: Error - ", "src: Error - ", "src/b.js:\nlet b\n"}
		if !slices.EqualFunc(sections, want, strings.HasPrefix) || strings.Contains(r.Text, "canary") {
			t.Error(r.Text)
		}
		if record := server.Home.Record(t, r.Meta.CallID); record.Rule != "deny-list" || !slices.Contains(record.FilesRead, root+"/a.txt") {
			t.Errorf("%+v", record)
		}
	})

	t.Run("a long file is cut, and can be read on", func(t *testing.T) {
		r := client.Call(t, "read_multiple_files", args{"paths": []string{"media/long.txt", "src/b.js"}}).Want(t, tools.OK, "src/b.js:\nlet b")
		shown, note, _ := strings.Cut(strings.TrimPrefix(r.Content(), "media/long.txt:\n"), "\n\n<error>")
		var next int
		_, err := fmt.Sscanf(note, "Content truncated. Call read_text_file with a start_index of %d", &next)
		if err != nil || !r.Meta.Truncated || len(r.Text) > 10_000 {
			t.Fatalf("%v: %d bytes:\n%s", err, len(r.Text), r.Text)
		}
		compatWant(t, client.Call(t, "read_text_file", args{"path": "media/long.txt", "start_index": next, "max_length": 100_000}), strings.TrimPrefix(long, shown))
	})

	t.Run("a long listing comes in parts that join up", func(t *testing.T) {
		first := client.Call(t, "list_directory", args{"path": top + "/many"}).Want(t, tools.OK, "start_index=")
		rest := client.Call(t, "list_directory", args{"path": top + "/many", "start_index": first.Meta.NextStartIndex})
		whole := client.Call(t, "list_directory", args{"path": top + "/many", "max_length": 100_000})
		if strings.Count(whole.Content(), "\n") != 1000 || first.Content()+rest.Content() != whole.Content() {
			t.Errorf("%.300s\n%.300s", first.Text, rest.Text)
		}
	})
}

func TestCompatFetch(t *testing.T) {
	pages := map[string][2]string{
		"/":     {"text/html", "<html><body><h1>Title</h1><p>Words.</p></body></html>"},
		"/data": {"application/json", `{"a": 1}`},
		"/long": {"text/plain", strings.Repeat("0123456789", 1200)},
		"/wide": {"text/plain; charset=utf-8", strings.Repeat("漢字", 3000)},
	}
	var downloads atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		downloads.Add(1)
		w.Header().Set("Content-Type", page[0])
		io.WriteString(w, page[1])
	}))
	defer site.Close()
	client := harness.Stdio(t, harness.Options{Args: []string{"--compat", "fetch", "--allow-host", site.Listener.Addr().String()}}).Connect(t)
	type args = harness.Args
	unconverted := func(path string) string {
		return "Content type " + pages[path][0] + " cannot be simplified to markdown, but here is the raw content:\nContents of " + site.URL + path + ":\n"
	}
	truncated := func(next int64) string {
		return fmt.Sprintf("\n\n<error>Content truncated. Call the fetch tool with a start_index of %d to get more content.</error>", next)
	}

	compatWant(t, client.Call(t, "fetch", args{"url": site.URL}), "Contents of "+site.URL+"/:\n# Title\n\nWords.")
	compatWant(t, client.Call(t, "fetch", args{"url": site.URL + "/", "raw": true}), unconverted("/")+pages["/"][1])
	compatWant(t, client.Call(t, "fetch", args{"url": site.URL + "/data", "max_length": 999_999}), unconverted("/data")+`{"a": 1}`)
	client.Call(t, "fetch", args{"url": site.URL + "/gone"}).Want(t, tools.Failed, "404")
	client.Call(t, "fetch", args{"url": strings.Replace(site.URL, "127.0.0.1", "127.0.0.2", 1)}).Want(t, tools.Denied, "--allow-host")

	downloads.Store(0)
	url, text := site.URL+"/long", pages["/long"][1]
	compatWant(t, client.Call(t, "fetch", args{"url": url}), unconverted("/long")+text[:5000]+truncated(5000))
	compatWant(t, client.Call(t, "fetch", args{"url": url, "start_index": 5000, "max_length": 3}), unconverted("/long")+"012"+truncated(5003))
	compatWant(t, client.Call(t, "fetch", args{"url": url, "start_index": 7000}), unconverted("/long")+text[7000:])
	compatWant(t, client.Call(t, "fetch", args{"url": url, "start_index": 12000}), unconverted("/long")+"<error>No more content available.</error>")
	if n := downloads.Load(); n != 1 {
		t.Errorf("the page was downloaded %d times", n)
	}

	// 5,000 of these characters are more than a result holds by default.
	r := client.Call(t, "fetch", args{"url": site.URL + "/wide"})
	compatWant(t, r, unconverted("/wide")+string([]rune(pages["/wide"][1])[:r.Meta.NextStartIndex])+truncated(r.Meta.NextStartIndex))
	if len(r.Text) > 10_000 || r.Meta.NextStartIndex < 2000 {
		t.Errorf("%d characters in %d bytes", r.Meta.NextStartIndex, len(r.Text))
	}
}
