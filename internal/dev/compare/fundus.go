package main

import (
	"path/filepath"
	"strings"
)

// readFundus reads the dataset of dobbersc/fundus-evaluation. The paragraphs that
// it marks as optional, such as summaries, count as part of the article.
func readFundus(folder string) (map[string]article, error) {
	var pages map[string]struct {
		URL  string   `json:"url"`
		Body []string `json:"body"`
	}
	if err := readJSON(filepath.Join(folder, "ground_truth.json"), &pages); err != nil {
		return nil, err
	}
	truth := map[string]article{}
	for file, p := range pages {
		truth[strings.TrimSuffix(file, ".html.gz")] = article{URL: p.URL, Body: strings.Join(p.Body, "\n")}
	}
	return truth, nil
}
