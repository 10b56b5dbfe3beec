package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// isShell reports whether a page seems to wait for its scripts to fill it in.
func (d *document) isShell(root *node) bool {
	switch {
	case !d.scripted || root.prose >= article:
		return false
	case root.text < stub && (root.text == 0 || root.prose == 0 && root.has&hasHeading == 0):
		return true
	case root.find(isWaiting) != nil || d.body.find(isEmptyMount) != nil:
		return true
	}
	for _, n := range d.unseen {
		if n.tag == atom.Noscript && root.prose < stub && strings.Contains(strings.ToLower(n.plainText()), "javascript") {
			return true
		}
	}
	return false
}

// maxWaiting is the length of "Loading the latest prices, please wait…".
const maxWaiting = 60

// isEmptyMount knows the elements that frameworks build their pages in.
func isEmptyMount(n *node) bool {
	switch n.id {
	case "root", "app", "__next", "__nuxt", "___gatsby", "svelte", "react-root", "app-root", "main-app", "swagger-ui", "redoc":
		return n.text < maxWaiting && n.has&hasHeading == 0
	}
	return n.text == 0 && (n.isMain() || n.src.Data == "app-root")
}

func isWaiting(n *node) bool {
	if n.attr("aria-busy") == "true" {
		return true
	}
	if n.text == 0 {
		return strings.Contains(n.class, "spinner") || strings.Contains(n.class, "skeleton")
	}
	if n.text > maxWaiting || isHeading(n) || n.linked > 0 {
		return false
	}
	text := strings.ToLower(n.plainText())
	return text == "loading" || strings.HasPrefix(text, "please wait") || strings.Contains(text, "enable javascript") ||
		strings.HasPrefix(text, "loading") && (strings.HasSuffix(text, "...") || strings.HasSuffix(text, "…"))
}
