package workspace

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"cofferdam/internal/host/roots"
)

// BenchmarkTransfer is the host's work for a project of 4 KB files, 50 to a folder.
func BenchmarkTransfer(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for _, files := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			root := b.TempDir()
			for i := range files {
				name := filepath.Join(root, fmt.Sprintf("src/%d/%d/%d.go", i/2500, i/50, i))
				must(os.MkdirAll(filepath.Dir(name), 0o755))
				must(os.WriteFile(name, make([]byte, 4000), 0o644))
			}
			guard, err := roots.NewGuard(roots.Config{}, nil, "")
			must(err)
			set, _ := guard.Roots([]string{root})
			b.ReportAllocs()
			for b.Loop() {
				selection, err := set.Select(b.Context(), []string{"."}, nil, Room(rigDisk))
				must(err)
				transfer, err := new(Workspace).Begin(selection, rigDisk, nil)
				must(err)
				source := transfer.Start(b.Context())
				_, err = io.Copy(io.Discard, io.NewSectionReader(source, 0, source.Size()))
				must(err)
				must(transfer.Finish().Err)
			}
		})
	}
}
