package webpage

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxTabs bounds the work of pairing tabs with their panels.
const maxTabs = 2000

// noteTab remembers n if it is a tab, or a control that unfolds something.
func (d *document) noteTab(n *node, toggles string) {
	isTab := n.role == "tab" || toggles == "tab" || toggles == "pill" ||
		n.tag == atom.Label && (strings.Contains(n.class, "tab-label") || n.parent.hasClass("tabbed-labels") || n.parent.hasClass("tabbed-set") || n.parent.hasClass("tabs"))
	switch {
	case isTab && len(d.tabs) < maxTabs && n.parent.role != "tab":
		d.tabs = append(d.tabs, n)
	case toggles != "" && len(d.folds) < maxTabs:
		d.folds = append(d.folds, n)
	}
}

func isPanel(n *node) bool {
	return n.role == "tabpanel" || n.hasClass("tab-pane") || n.hasClass("tabbed-block") || n.hasClass("sd-tab-content") ||
		!n.isText && (n.parent.hasClass("blocks") || n.hasClass("tab-content") && n.previous != nil && cmp.Or(n.previous.previous, n.previous).tag == atom.Label) ||
		n.hasClass("tabbed-content") && !n.parent.hasClass("tabbed-alternate")
}

// openTabs shows what a click would: each tab's panel, under the tab's label,
// and each folded answer. Nothing is shown that no visible control leads to.
func (d *document) openTabs() {
	// On most pages only menus are folded away.
	if len(d.tabs) == 0 && (len(d.folds) == 0 || !slices.ContainsFunc(d.unseen, isFoldedText)) {
		return
	}
	changed := len(d.tabs) > 0
	byID, byLabel := map[string]*node{}, map[string]*node{}
	d.body.each(func(n *node) {
		if n.id != "" && byID[n.id] == nil {
			byID[n.id] = n
		}
		if n.role == "tabpanel" {
			byLabel[n.attr("aria-labelledby")] = n
		}
	})
	delete(byLabel, "")
	target := func(control *node) *node {
		name := cmp.Or(control.attr("aria-controls"), control.attr("data-bs-target"), control.attr("data-target"), control.attr("href"))
		found := cmp.Or(byID[strings.TrimPrefix(name, "#")], byLabel[control.id])
		if _, inside := control.depthUnder(found); inside || found == nil || found.state == inert {
			return nil
		}
		return found
	}

	for len(d.tabs) > 0 {
		// Tabs within a panel come later, and are judged once that is open.
		list := d.tabs[0].tabList()
		var group []*node
		d.tabs = slices.DeleteFunc(d.tabs, func(tab *node) bool {
			if tab.tabList() == list && tab.isVisible() {
				group = append(group, tab)
			}
			return tab.tabList() == list
		})
		var inOrder []*node
		for i, tab := range group {
			panel := target(tab)
			if panel == nil || panel.state == opened {
				if inOrder == nil {
					inOrder = panelsAfter(list)
				}
				panel = panelByPlace(group, i, inOrder)
			}
			if panel != nil {
				label(panel, tab, byID)
			} else if tab.role == "tab" && tab.linked == 0 && tab.text > 0 && len(inOrder) < len(group) {
				tab.stand = standsForTab
				tab.setText(tab.plainText() + " " + notLoaded)
			}
		}
	}
	if changed {
		d.body.each(func(n *node) {
			if n.state == opened {
				n.state = shown
			}
		})
	}
	for _, control := range d.folds {
		if fold := target(control); fold != nil && isFoldedText(fold) && control.text > 0 && control.isVisible() {
			fold.state, changed = shown, true
		}
	}
	if changed {
		d.body.remeasure()
	}
}

// isFoldedText tells an answer from a menu, which is folded away in the same way and is all links.
func isFoldedText(n *node) bool { return n.state == hidden && n.linked*2 < n.text }

func (n *node) tabList() *node {
	if p := n.parent; p.parent != nil && p.role != "tablist" && (p.tag == atom.Li || p.parent.role == "tablist") {
		return p.parent
	}
	return n.parent
}

// panelsAfter returns the outermost panels in the nearest element around a list of tabs that has any.
func panelsAfter(list *node) []*node {
	const reach = 4
	panels := []*node{}
	var gather func(*node)
	gather = func(n *node) {
		for ; n != nil && n.role != "tablist"; n = n.next {
			if !isPanel(n) {
				gather(n.first)
			} else if n.state != opened && n.state != inert {
				panels = append(panels, n)
			}
		}
	}
	gather(list.first)
	for n, steps := list, 0; n != nil && len(panels) == 0 && steps < reach; n, steps = n.parent, steps+1 {
		gather(n.next)
	}
	return panels
}

// panelByPlace pairs in order. Where only one panel is in the page, it is the chosen tab's.
func panelByPlace(tabs []*node, i int, panels []*node) *node {
	switch {
	case len(panels) == len(tabs):
		return panels[i]
	case len(panels) == 1 && tabs[i].attr("aria-selected") == "true":
		return panels[0]
	}
	return nil
}

// label moves a tab's text to the top of its panel.
func label(panel, tab *node, byID map[string]*node) {
	text := cmp.Or(tab.plainText(), oneLine(tab.attr("aria-label")))
	if text == "" {
		return
	}
	heading := &node{src: &html.Node{}, tag: atom.P, isBlock: true, parent: panel, next: panel.first, stand: standsForTab}
	heading.setText(text)
	if panel.text == 0 && panel.has&hasImage == 0 {
		heading.setText(text + " " + notLoaded)
	}
	if isPreformatted(panel.tag) {
		inner := *panel
		inner.parent, inner.next, inner.state, heading.next = panel, nil, shown, &inner
		panel.tag = atom.Div
	}
	panel.first, panel.state, tab.state = heading, opened, clutter
	if radio := byID[tab.attr("for")]; radio != nil && radio.tag == atom.Input {
		radio.state = clutter
	}
}

// notLoaded marks a tab whose content a script would fetch or make on a click.
const notLoaded = "[this tab's content is not in the page]"

func (n *node) isVisible() bool {
	for ; n != nil; n = n.parent {
		if n.state != shown && n.state != opened {
			return false
		}
	}
	return true
}
