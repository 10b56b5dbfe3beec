package image

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Browser is the command that renders pages, and its Debian package.
const Browser = "chromium-headless-shell"

// Contents says which of the well-known modules and commands an image has. Both
// lists are empty for an image of format 1 that came from an OCI image.
type Contents struct {
	// Modules are Python's, by the names under which they are imported.
	Modules  []string `json:"modules,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

func stockContents() Contents {
	return Contents{
		Modules: strings.Fields(`numpy pandas scipy sympy sklearn statsmodels matplotlib seaborn PIL requests bs4 lxml
			openpyxl xlsxwriter xlrd docx reportlab pypdf tabulate jinja2 yaml psycopg psycopg2 sqlalchemy pytest setuptools pip`),
		Commands: strings.Fields(`python3 node npm esbuild bash gcc g++ make patch git git-lfs less curl jq rg sqlite3 psql pdftotext pandoc catdoc bsdtar zip unzip`),
	}
}

// firstStockContents is what the stock image of format 1 had.
func firstStockContents() Contents {
	return Contents{
		Modules:  strings.Fields(`numpy pandas scipy sympy matplotlib PIL requests lxml openpyxl pip`),
		Commands: strings.Fields(`python3 node npm bash git curl jq pdftotext zip unzip`),
	}
}

// promised is what a build from the stock image will at least have.
func (s Spec) promised() Contents {
	c := stockContents()
	for _, name := range partNames() {
		if part := parts()[name]; slices.Contains(s.debianPackages(), part.packages[0]) {
			c.Commands = append(c.Commands, part.commands...)
		}
	}
	return c
}

// wellKnown is all that is looked for, and all that is ever put into words: the
// text goes to a model, and an imported manifest could say anything.
func wellKnown() Contents { return Spec{With: partNames()}.promised() }

// takeInventory looks at names only, and runs none of the tree's programs.
func takeInventory(dir string) (Contents, error) {
	tree, err := os.OpenRoot(dir)
	if err != nil {
		return Contents{}, err
	}
	defer tree.Close()
	keepFound := func(names []string, patterns ...string) []string {
		var files []string
		for _, pattern := range patterns {
			found, _ := fs.Glob(tree.FS(), pattern+"/*")
			for _, file := range found {
				files = append(files, strings.TrimSuffix(path.Base(file), ".py"))
			}
		}
		return slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(files, name) })
	}
	known := wellKnown()
	return Contents{
		Modules:  keepFound(known.Modules, "usr/lib*/python3*/*-packages", "usr/local/lib*/python3*/*-packages"),
		Commands: keepFound(known.Commands, "usr/local/bin", "usr/bin", "bin"),
	}, nil
}

// Has says whether the image has a well-known command, such as Browser.
func (c Contents) Has(command string) bool { return slices.Contains(c.Commands, command) }

// Toolbox tells a model what the image has, in a few sentences.
func (i Info) Toolbox() string {
	var sentences []string
	list := func(label string, known, present []string) {
		if names := slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(present, name) }); len(names) > 0 {
			sentences = append(sentences, label+": "+strings.Join(names, ", ")+".")
		}
	}
	known := wellKnown()
	list("Python modules", known.Modules, i.Contents.Modules)
	list("Commands", known.Commands, i.Contents.Commands)
	if len(sentences) == 0 {
		sentences = append(sentences, "What this image has is not on record.")
	}
	i.Spec.With = nil // Among the commands already.
	if extras := i.Spec.String(); extras != "" {
		sentences = append(sentences, "The image was built with: "+extras+".")
	}
	return strings.Join(sentences, " ")
}
