package review

import (
	"encoding/json"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"strconv"
	"syscall"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/outdir"
)

const (
	// downloadTool is the tool that a download is on record as.
	downloadTool = "download"
	// maxWalked ends the listing of an output folder that somebody has since filled.
	maxWalked = 4000
)

// A file is one that code left in out/.
type file struct {
	Path string
	Size int64
}

// files lists what this person can download of a call. A token gets what the server
// keeps, since only that has its whole origin. The operator gets the output folder.
func (v *visit) files(c call) (files []file) {
	if bundle := v.bundle(c); bundle != nil {
		for _, f := range bundle.Files() {
			files = append(files, file{f.Path, f.Size})
		}
	} else if folder := v.folder(c); folder != nil {
		defer folder.Close()
		walked := 0
		_ = fs.WalkDir(folder.FS(), ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be read is not offered
			if walked++; walked > maxWalked {
				return fs.SkipAll
			}
			if err == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					files = append(files, file{name, info.Size()})
				}
			}
			return nil
		})
	}
	return files
}

func (v *visit) bundle(c call) *outdir.Bundle {
	if c.grant == nil || v.config.Kept == nil || c.Outputs == 0 {
		return nil
	}
	record, _ := v.config.Kept.Have(c.grant, kept.Output, c.CallID) // then it has no value
	bundle, _ := record.Value.(*outdir.Bundle)
	return bundle
}

// folder is the one that the host made. The paths in FilesWritten are the guest's word.
func (v *visit) folder(c call) *os.Root {
	if !v.who.IsOperator() {
		return nil
	}
	// An output folder may be one that the agent can change, and so replace with a link.
	info, err := os.Lstat(c.OutputFolder)
	if err != nil || !info.IsDir() {
		return nil
	}
	root, _ := os.OpenRoot(c.OutputFolder)
	return root
}

var errNoFile = &Problem{http.StatusNotFound, "There is no such file: it has lapsed, or has been moved."}

func (v *visit) download(c call, name string) error {
	if bundle := v.bundle(c); bundle != nil {
		if _, content, found := bundle.Open(name); found {
			return v.send(c, name, content)
		}
	}
	folder := v.folder(c)
	if folder == nil {
		return errNoFile
	}
	defer folder.Close()
	f, err := folder.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return errNoFile
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errNoFile
	}
	return v.send(c, name, io.NewSectionReader(f, 0, info.Size()))
}

// send lets a file leave once that is on record.
func (v *visit) send(c call, name string, content *io.SectionReader) error {
	by := v.by(c)
	by.CallID, by.Tool = uuid.NewString(), downloadTool
	by.Arguments, _ = json.Marshal(map[string]string{"call_id": c.CallID, "path": name}) // strings cannot fail
	err := v.config.Audit.Started(v.ctx(), by)
	if err == nil {
		err = v.config.Audit.Finish(audit.Record{Call: by, Outcome: "ok"})
	}
	if err != nil {
		return err
	}
	v.attach(path.Base(name))
	// With it, a file that lapses half way shows as a download that failed.
	v.w.Header().Set("Content-Length", strconv.FormatInt(content.Size(), 10))
	_, _ = io.Copy(v.w, content)
	return nil
}

// attach has the browser save the reply. Should one show it all the same, it is in a
// sandbox with no script and no origin.
func (v *visit) attach(name string) {
	h := v.w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": neutralize.Printable(name)}))
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
}
