package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/guest/extract"
	"cofferdam/internal/wire"
)

const (
	// maxListedPath keeps a full list of written files within one frame.
	maxListedPath = 160
	// maxPictureDepth leaves out the pictures deep in a cloned or unpacked tree.
	maxPictureDepth = 2
)

// harvest adds to the result what the code left behind, and sends the files
// under out/ if they are wanted.
func (b *box) harvest(result *wire.Result, inputs map[string]bool, sendOut bool) error {
	var pictures []string
	walk(figureDir, "", nil, func(name string) { pictures = append(pictures, path.Join(figureDir, name)) })

	var err error
	walk(workDir, "", inputs, func(name string) {
		file := path.Join(workDir, name)
		info, statErr := os.Lstat(file)
		if statErr != nil {
			return
		}
		if len(result.Written) < wire.MaxWritten && len(name) <= maxListedPath {
			result.Written = append(result.Written, wire.File{Path: name, Size: info.Size()})
		} else {
			result.MoreWritten++
		}
		if isPicture(name) && strings.Count(name, "/") <= maxPictureDepth {
			pictures = append(pictures, file)
		}
		// What filled the disk is not worth keeping.
		if inOut, ok := strings.CutPrefix(name, outName+"/"); ok && sendOut && err == nil && result.Limit != wire.LimitDisk {
			err = b.sendOut(file, inOut)
		}
	})
	if err == nil { // after a file that was cut short, another part would mark it as whole
		result.Pictures = encodePictures(pictures)
	}
	return err
}

// walk visits the regular files under root, in order, apart from the skipped
// paths and what tools keep for themselves.
func walk(root, dir string, skip map[string]bool, visit func(name string)) {
	entries, _ := os.ReadDir(path.Join(root, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		toolsOwn := slices.Contains([]string{"node_modules", ".git", "__pycache__", ".venv", ".main.mjs", ".main.py"}, entry.Name())
		switch {
		case skip[name], toolsOwn && !strings.HasPrefix(name, outName+"/"):
		case entry.Type() == fs.ModeDir:
			walk(root, name, skip, visit)
		case entry.Type().IsRegular():
			visit(name)
		}
	}
}

func isPicture(name string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(name)))
}

// openLeft opens a file that the code left, even if it has been swapped for a link or a pipe.
func openLeft(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

func (b *box) sendOut(source, name string) error {
	file, err := openLeft(source)
	if err == nil {
		defer file.Close()
		err = b.agent.Load().SendFile(name, file)
	}
	if err != nil {
		return fmt.Errorf("save %s/%s: %w", outName, name, err)
	}
	return nil
}

// encodePictures shares the room out among them. A file that is no picture after
// all is still in the list of written ones.
func encodePictures(names []string) (pictures []wire.Picture) {
	names = names[:min(len(names), wire.MaxPictures)]
	room := wire.MaxPictureBytes
	for i, name := range names {
		file, err := openLeft(name)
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
