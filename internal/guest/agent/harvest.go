package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/guest/extract"
	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/wire"
)

const (
	// maxListedPath keeps a full list of written files within one frame.
	maxListedPath = 160
	// maxPictureDepth leaves out the pictures deep in a cloned or unpacked tree.
	maxPictureDepth = 2
)

// gather adds to the result what the code has left since the last run. It sends the
// report on the host's files, and the files under out/ if they are wanted.
func (b *box) gather(work *workspace, run *wire.Run, result *wire.Result) error {
	survey := b.workdir(work).Survey()
	if work.whole {
		var report bytes.Buffer
		if err := survey.Report(&report, run.Workspace.SendContents); err != nil {
			return fmt.Errorf("report the changes: %w", err)
		}
		if err := b.agent.Load().SendFile(wire.ReportName, &report); err != nil {
			return err
		}
	}

	figures, _ := rawfile.Names(figureDir)
	slices.Sort(figures)
	for i, name := range figures {
		figures[i] = path.Join(figureDir, name)
	}
	pictures, sent := slices.Clone(figures), 0
	for _, file := range survey.Written {
		inOut, isOut := strings.CutPrefix(file.Path, wire.OutFolder+"/")
		switch {
		case !file.New && !isOut: // the report has it
		case len(result.Written) < wire.MaxWritten && len(file.Path) <= maxListedPath:
			result.Written = append(result.Written, file.File)
		default:
			result.MoreWritten++
		}
		if isPicture(file.Path) && strings.Count(file.Path, "/") <= maxPictureDepth {
			pictures = append(pictures, path.Join(workDir, file.Path))
		}
		// What filled the disk is not worth keeping.
		if !isOut || !run.SendOut || result.Limit == wire.LimitDisk {
			continue
		}
		if sent++; sent > wire.MaxWritten {
			result.MoreOut++
		} else if err := b.sendOut(path.Join(workDir, file.Path), inOut); err != nil {
			return err // after a file that was cut short, another part would mark it as whole
		}
	}
	result.Pictures, result.Harvested = encodePictures(pictures), true
	for _, figure := range figures {
		_ = os.Remove(figure)
	}
	return nil
}

func isPicture(name string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(name)))
}

func (b *box) sendOut(source, name string) error {
	file, err := workdir.Open(source)
	if errors.Is(err, fs.ErrNotExist) { // a session's background process was still at work
		return nil
	}
	if err == nil {
		defer file.Close()
		err = b.agent.Load().SendFile(name, file)
	}
	if err != nil {
		return fmt.Errorf("save %s/%s: %w", wire.OutFolder, name, err)
	}
	return nil
}

// encodePictures shares the room out among them. A file that is no picture after
// all is still in the list of written ones.
func encodePictures(names []string) (pictures []wire.Picture) {
	names = names[:min(len(names), wire.MaxPictures)]
	room := wire.MaxPictureBytes
	for i, name := range names {
		file, err := workdir.Open(name)
		if err != nil {
			continue
		}
		shown := strings.TrimPrefix(strings.TrimPrefix(name, figureDir+"/"), workDir+"/")
		if picture, err := extract.Picture(file, shown, room/(len(names)-i)); err == nil {
			pictures, room = append(pictures, picture), room-len(picture.Data)
		}
		_ = file.Close()
	}
	return pictures
}
