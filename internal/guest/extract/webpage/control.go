package webpage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxChoices is how many of a menu's other options are named.
const maxChoices = 20

// controlOf returns the state of a form control or a gauge, which is not in its text.
func controlOf(n *node) string {
	switch n.tag {
	case atom.Input:
		return inputOf(n)
	case atom.Select:
		return selectOf(n)
	case atom.Progress:
		return gauge("progress", n.attr("value"), "", cmp.Or(n.attr("max"), "1"))
	case atom.Meter:
		return gauge("meter", n.attr("value"), n.attr("min"), cmp.Or(n.attr("max"), "1"))
	default:
	}
	switch n.role {
	case "checkbox", "switch", "menuitemcheckbox", "radio", "menuitemradio":
		return tick(strings.HasSuffix(n.role, "radio"), n.attr("aria-checked"))
	case "progressbar", "meter", "slider", "spinbutton":
		if text := oneLine(n.attr("aria-valuetext")); text != "" {
			return "[" + n.role + ": " + text + "]"
		} else if now := n.attr("aria-valuenow"); now != "" {
			return gauge(strings.TrimSuffix(n.role, "bar"), now, n.attr("aria-valuemin"), cmp.Or(n.attr("aria-valuemax"), "100"))
		}
	}
	return ""
}

func inputOf(n *node) string {
	value := oneLine(n.attr("value"))
	switch kind := strings.ToLower(n.attr("type")); kind {
	case "hidden":
		return ""
	case "checkbox", "radio":
		_, checked := lookup(n.src, "checked")
		return tick(kind == "radio", fmt.Sprint(checked))
	case "submit", "reset", "button", "image":
		return labelled("button", cmp.Or(oneLine(n.attr("alt")), value))
	case "password", "file":
		return "[" + kind + " field]"
	case "range":
		return gauge("slider", value, n.attr("min"), cmp.Or(n.attr("max"), "100"))
	}
	return field(n, value)
}

// field never gives a placeholder as if it were the value.
func field(n *node, value string) string {
	if value != "" {
		return labelled("field", value)
	}
	if hint := oneLine(n.attr("placeholder")); hint != "" {
		return "[empty field, with the hint: " + hint + "]"
	}
	return "[empty field]"
}

func tick(radio bool, checked string) string {
	mark := " "
	switch checked {
	case "true":
		mark = "x"
	case "mixed":
		mark = "-"
	}
	if radio {
		return "(" + mark + ")"
	}
	return "[" + mark + "]"
}

func gauge(kind, value, least, most string) string {
	switch {
	case value == "":
		return "[" + kind + "]"
	case least == "" || least == "0":
		return oneLine(fmt.Sprintf("[%s: %s of %s]", kind, value, most))
	}
	return oneLine(fmt.Sprintf("[%s: %s, from %s to %s]", kind, value, least, most))
}

func selectOf(n *node) string {
	_, many := lookup(n.src, "multiple")
	var chosen, others []string
	for option := range n.src.Descendants() {
		if option.DataAtom != atom.Option || option.Type != html.ElementNode {
			continue
		}
		label, _ := lookup(option, "label")
		label = oneLine(cmp.Or(label, rawText(option)))
		if _, selected := lookup(option, "selected"); !selected {
			others = append(others, label)
		} else if many {
			chosen = append(chosen, label)
		} else {
			others, chosen = append(others, chosen...), []string{label}
		}
	}
	if len(chosen) == 0 && len(others) > 0 && !many && n.attr("size") == "" {
		chosen, others = others[:1], others[1:] // as a browser shows it
	}
	text := "[selected: " + cmp.Or(strings.Join(chosen, ", "), "nothing")
	if others = slices.DeleteFunc(others, func(label string) bool { return label == "" }); len(others) > 0 {
		text += "; other choices: " + strings.Join(others[:min(len(others), maxChoices)], ", ")
	}
	if len(others) > maxChoices {
		text += fmt.Sprintf(" and %d more", len(others)-maxChoices)
	}
	return text + "]"
}

// labelled is the mark for a thing that is not text, and says what it can of it.
func labelled(kind, label string) string {
	if label == "" {
		return "[" + kind + "]"
	}
	return "[" + kind + ": " + label + "]"
}
