// Command maskrates prints every value that read_file would mask in the folders that
// it is given, each with its line, so that a reader can count the wrong ones.
// It prints the values themselves: give it only public repositories.
package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"os"
	"time"

	"cofferdam/internal/base/mask"
)

func main() {
	for _, dir := range os.Args[1:] {
		var files, size, masked int
		var spent time.Duration
		folder := os.DirFS(dir)
		err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			data, err := fs.ReadFile(folder, name)
			start := time.Now()
			found := mask.New(data, name).Found
			files, size, masked, spent = files+1, size+len(data), masked+len(found), spent+time.Since(start)
			for _, f := range found {
				before := data[max(f.Start-50, 0):f.Start]
				fmt.Printf("%s\t%s\t%q «%.60s»\n", name, f.Kind, before[bytes.LastIndexByte(before, '\n')+1:], data[f.Start:f.End])
			}
			return err
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("# %s: %d values in %d files of %d bytes, in %v\n", dir, masked, files, size, spent)
	}
}
