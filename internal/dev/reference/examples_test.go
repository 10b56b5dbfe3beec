package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"cofferdam/internal/host/config"
)

func TestEveryConfigInTheManualLoads(t *testing.T) {
	block, examples := regexp.MustCompile("(?s)```toml\n(.*?)```"), 0
	for name, content := range projectFiles(t, os.DirFS(top)) {
		if !strings.HasSuffix(name, ".md") {
			continue
		}
		for _, example := range block.FindAllStringSubmatch(content, -1) {
			examples++
			home := t.TempDir()
			places := config.Places{Config: home, State: home, Cache: home}
			if err := os.WriteFile(places.File(), []byte(example[1]), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := config.Load(places, config.Flags{}); err != nil {
				t.Errorf("%s: %v, in:\n%s", name, err, example[1])
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
