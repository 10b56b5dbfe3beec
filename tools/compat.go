package tools

import (
	"context"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/compat"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// compatTools are the read-only tools of the named reference servers. They take
// those servers' arguments, and put those servers' output in the fence.
func compatTools(servers []string) []tool {
	var tools []tool
	if slices.Contains(servers, "fetch") {
		tools = append(tools, compatFetchTool())
	}
	if slices.Contains(servers, "filesystem") {
		tools = append(tools, filesystemTools()...)
	}
	return tools
}

func filesystemTools() []tool {
	path := param{name: "path", required: true, about: "An absolute path, or one relative to an allowed directory."}
	exclude := param{name: "excludePatterns", kind: kindList, about: "Glob patterns for what to leave out."}
	// The reference caps no result, so it needs neither this nor max_length.
	start := param{name: "start_index", kind: kindInteger, about: "Characters to skip, to read on after a result was cut."}

	return []tool{
		filesystemTool("read_text_file", "Read Text File", readTextFile,
			"Read a file as text, in any common encoding, or only its first or last lines. PDF, docx and xlsx come back as text.",
			path,
			param{name: "tail", kind: kindInteger, about: "Return only this many lines from the end."},
			param{name: "head", kind: kindInteger, about: "Return only this many lines from the start."},
			start, maxLengthParam),
		filesystemTool("read_media_file", "Read Media File", readTextFile,
			"Read a picture, which comes back as an image, scaled to fit. Audio and other binary files are only described.",
			path, start, maxLengthParam),
		filesystemTool("read_multiple_files", "Read Multiple Files", readMultipleFiles,
			"Read several text files at once, each under its path. One that cannot be read does not stop the others.",
			param{name: "paths", kind: kindList, required: true, about: "The files to read."}, maxLengthParam),
		filesystemTool("list_directory", "List Directory", onFolder("Listed", listDirectory),
			"List a directory, with [FILE] or [DIR] before each name.",
			path, start, maxLengthParam),
		filesystemTool("list_directory_with_sizes", "List Directory with Sizes", onFolder("Listed", listDirectoryWithSizes),
			"List a directory, with [FILE] or [DIR] before each name, the size of each file, and totals.",
			path, param{name: "sortBy", oneOf: []string{"name", "size"}, fallback: "name", about: "The order of the entries."},
			start, maxLengthParam),
		filesystemTool("directory_tree", "Directory Tree", onFolder("Listed everything under", directoryTree),
			"Get all that is under a directory as a JSON tree of name, type (file or directory) and, for directories, children.",
			path, exclude, start, maxLengthParam),
		filesystemTool("search_files", "Search Files", onFolder("Searched", searchFiles),
			"Find files and directories by a glob pattern, and get their full paths. *.ext matches in path itself, and **/*.ext at any depth.",
			path, param{name: "pattern", required: true, about: "A glob pattern, matched against paths relative to path."},
			exclude, start, maxLengthParam),
		filesystemTool("get_file_info", "Get File Info", getFileInfo,
			"Get the size, times, type and permissions of a file or directory, without reading it.",
			path),
		filesystemTool("list_allowed_directories", "List Allowed Directories", listAllowedDirectories,
			"List the directories that may be read, each with all that is under it."),
	}
}

func filesystemTool(name, title string, run func(context.Context, *handle) (reply, error), about string, params ...param) tool {
	return tool{
		name: name, title: title, scope: auth.ReadFile, effect: reads, usesRoots: always, params: params, run: run,
		describe: func(_ *Pipeline, grant *policy.Grant) string { return about + "\n" + describeFolders(grant) },
	}
}

// A layout makes text of what a folder holds. Complete is as for roots.File.Walk.
type layout func(ctx context.Context, folder *roots.File, args arguments) (text string, complete bool, err error)

// onFolder makes a tool of a layout. It needs no box, since it reads no file.
func onFolder(done own, lay layout) func(context.Context, *handle) (reply, error) {
	return func(ctx context.Context, h *handle) (reply, error) {
		folder, err := h.files.open(ctx, h.args.text("path"))
		if err != nil {
			return reply{}, err
		}
		timeout := time.Duration(h.grant.Timeout)
		timed, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		text, complete, err := lay(timed, folder, h.args)
		if err != nil && ctx.Err() == nil && timed.Err() != nil {
			r := refuse(Limit, "Stopped at the time limit of %v. Name a folder that holds less, or leave some out with excludePatterns.", h.grant.Timeout)
			r.limit = wire.LimitTime
			return reply{}, r
		} else if err != nil {
			return reply{}, err
		}

		r := reply{parts: []part{textFrom(text, h.args.integer("start_index"))}}
		r.parts[0].wholeLines = true
		r.say("%s %s.", done, folder.Path)
		if !complete {
			r.say("This is incomplete: a walk stops at %d entries, or fewer if paths are very long, and at %d folders deep. Name a folder that holds less.",
				roots.MaxEntries, roots.MaxDepth)
		}
		return r, nil
	}
}

func listDirectory(ctx context.Context, folder *roots.File, _ arguments) (string, bool, error) {
	entries, complete, err := folder.List(ctx)
	return compat.List(entries), complete, err
}

func listDirectoryWithSizes(ctx context.Context, folder *roots.File, args arguments) (string, bool, error) {
	entries, complete, err := folder.List(ctx)
	return compat.ListWithSizes(entries, args.text("sortBy") == "size"), complete, err
}

func directoryTree(ctx context.Context, folder *roots.File, args arguments) (string, bool, error) {
	return compat.Tree(ctx, folder, args.list("excludePatterns"))
}

func searchFiles(ctx context.Context, folder *roots.File, args arguments) (string, bool, error) {
	return compat.Search(ctx, folder, args.text("pattern"), args.list("excludePatterns"))
}

func getFileInfo(ctx context.Context, h *handle) (reply, error) {
	file, err := h.files.open(ctx, h.args.text("path"))
	if err != nil {
		return reply{}, err
	}
	r := reply{parts: []part{{text: compat.FileInfo(file.Info, h.now.Location())}}}
	r.say("Details of %s.", file.Path)
	return r, nil
}

func listAllowedDirectories(ctx context.Context, h *handle) (reply, error) {
	paths, err := h.files.folders(ctx)
	if err != nil {
		return reply{}, err
	}
	r := reply{parts: []part{{text: compat.AllowedDirectories(paths), wholeLines: true}}}
	r.say("This caller may read %s.", count(len(paths), "folder"))
	return r, nil
}
