//go:build slow

package extract

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
)

func TestSlowDocumentsThatLibreOfficeWrites(t *testing.T) {
	folder := t.TempDir()
	sources := map[string]string{"terms": "terms.fodt", "costs": "costs.fods", "talk": "talk.fodp"}
	for name := range fromLibreOffice {
		t.Run(name, func(t *testing.T) {
			stem, format, _ := strings.Cut(name, ".")
			source := filepath.Join(folder, sources[stem])
			if err := os.WriteFile(source, sample.File(t, sources[stem]), 0o600); err != nil {
				t.Fatal(err)
			}
			checkFromLibreOffice(t, name, made(t, filepath.Join(folder, name), "", "soffice",
				"-env:UserInstallation=file://"+folder+"/profile", "--headless", "--convert-to", format, "--outdir", folder, source))
		})
	}
}
