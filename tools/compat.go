package tools

import (
	"context"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/compat"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// filesystemTools are the read-only tools of the reference filesystem server. They take
// its arguments, and put its output in the fence.
func filesystemTools() []call.Tool {
	path := args.Param{Name: "path", Required: true, About: "An absolute path, or one relative to an allowed directory."}
	exclude := args.Param{Name: "excludePatterns", Kind: args.List, About: "Glob patterns for what to leave out."}
	// The reference caps no result, so it needs neither this nor max_length.
	start := args.Param{Name: "start_index", Kind: args.Integer, About: "Characters to skip, to read on after a result was cut."}

	return []call.Tool{
		filesystemTool("read_text_file", "Read Text File", readTextFile,
			"Read a file as text, in any common encoding, or only its first or last lines. PDF, docx and xlsx come back as text.",
			path,
			args.Param{Name: "tail", Kind: args.Integer, About: "Return only this many lines from the end."},
			args.Param{Name: "head", Kind: args.Integer, About: "Return only this many lines from the start."},
			start, call.MaxLength),
		filesystemTool("read_media_file", "Read Media File", readTextFile,
			"Read a picture, which comes back as an image, scaled to fit. Audio and other binary files are only described.",
			path, start, call.MaxLength),
		filesystemTool("read_multiple_files", "Read Multiple Files", readMultipleFiles,
			"Read several text files at once, each under its path. One that cannot be read does not stop the others.",
			args.Param{Name: "paths", Kind: args.List, Required: true, About: "The files to read."}, call.MaxLength),
		filesystemTool("list_directory", "List Directory", onFolder("Listed", listDirectory),
			"List a directory, with [FILE] or [DIR] before each name.",
			path, start, call.MaxLength),
		filesystemTool("list_directory_with_sizes", "List Directory with Sizes", onFolder("Listed", listDirectoryWithSizes),
			"List a directory, with [FILE] or [DIR] before each name, the size of each file, and totals.",
			path, args.Param{Name: "sortBy", OneOf: []string{"name", "size"}, Fallback: "name", About: "The order of the entries."},
			start, call.MaxLength),
		filesystemTool("directory_tree", "Directory Tree", onFolder("Listed everything under", directoryTree),
			"Get all that is under a directory as a JSON tree of name, type (file or directory) and, for directories, children.",
			path, exclude, start, call.MaxLength),
		filesystemTool("search_files", "Search Files", onFolder("Searched", searchFiles),
			"Find files and directories by a glob pattern, and get their full paths. *.ext matches in path itself, and **/*.ext at any depth.",
			path, args.Param{Name: "pattern", Required: true, About: "A glob pattern, matched against paths relative to path."},
			exclude, start, call.MaxLength),
		filesystemTool("get_file_info", "Get File Info", getFileInfo,
			"Get the size, times, type and permissions of a file or directory, without reading it.",
			path),
		filesystemTool("list_allowed_directories", "List Allowed Directories", listAllowedDirectories,
			"List the directories that may be read, each with all that is under it."),
	}
}

func filesystemTool(name, title string, run func(context.Context, *call.Handle) (reply.Reply, error), about string, params ...args.Param) call.Tool {
	return call.Tool{
		Name: name, Title: title, Scope: auth.ReadFile, Effect: call.Reads, UsesRoots: always, Params: params, Run: run,
		Describe: func(offer call.Offer) string { return about + "\n" + describeFolders(offer.Grant) },
	}
}

// A layout makes text of what a folder holds. Complete is as for roots.File.Walk.
type layout func(ctx context.Context, folder *roots.File, given args.Values) (text string, complete bool, err error)

// onFolder makes a tool of a layout. It needs no box, since it reads no file.
func onFolder(done reply.Own, lay layout) func(context.Context, *call.Handle) (reply.Reply, error) {
	return func(ctx context.Context, h *call.Handle) (reply.Reply, error) {
		folder, err := h.Files.Open(ctx, h.Args.Text("path"))
		if err != nil {
			return reply.Reply{}, err
		}
		timeout := time.Duration(h.Profile.Timeout)
		timed, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		text, complete, err := lay(timed, folder, h.Args)
		if err != nil && ctx.Err() == nil && timed.Err() != nil {
			r := reply.Refuse(reply.Limit, "Stopped at the time limit of %v. Name a folder that holds less, or leave some out with excludePatterns.", h.Profile.Timeout)
			r.Limit = wire.LimitTime
			return reply.Reply{}, r
		} else if err != nil {
			return reply.Reply{}, err
		}

		r := reply.Reply{Parts: []reply.Part{reply.TextFrom(text, h.Args.Integer("start_index"))}}
		r.Parts[0].WholeLines = true
		r.Say("%s %s.", done, folder.Path)
		if !complete {
			r.Say("This is incomplete: a walk stops at %d entries, or fewer if paths are very long, and at %d folders deep. Name a folder that holds less.",
				roots.MaxEntries, roots.MaxDepth)
		}
		return r, nil
	}
}

func listDirectory(ctx context.Context, folder *roots.File, _ args.Values) (string, bool, error) {
	entries, complete, err := folder.List(ctx)
	return compat.List(entries), complete, err
}

func listDirectoryWithSizes(ctx context.Context, folder *roots.File, given args.Values) (string, bool, error) {
	entries, complete, err := folder.List(ctx)
	return compat.ListWithSizes(entries, given.Text("sortBy") == "size"), complete, err
}

func directoryTree(ctx context.Context, folder *roots.File, given args.Values) (string, bool, error) {
	return compat.Tree(ctx, folder, given.List("excludePatterns"))
}

func searchFiles(ctx context.Context, folder *roots.File, given args.Values) (string, bool, error) {
	return compat.Search(ctx, folder, given.Text("pattern"), given.List("excludePatterns"))
}

func getFileInfo(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	file, err := h.Files.Open(ctx, h.Args.Text("path"))
	if err != nil {
		return reply.Reply{}, err
	}
	r := reply.Reply{Parts: []reply.Part{{Text: compat.FileInfo(file.Info, h.Now.Location())}}}
	r.Say("Details of %s.", file.Path)
	return r, nil
}

func listAllowedDirectories(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	paths, err := h.Files.Folders(ctx)
	if err != nil {
		return reply.Reply{}, err
	}
	r := reply.Reply{Parts: []reply.Part{{Text: compat.AllowedDirectories(paths), WholeLines: true}}}
	r.Say("This caller may read %s.", reply.Count(len(paths), "folder"))
	return r, nil
}
