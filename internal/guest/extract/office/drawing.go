package office

import (
	"cmp"
	"path"
	"strings"
)

// shapes is what is remembered of the shapes of one slide or drawing.
type shapes struct {
	onSlide bool
	// id, description and list are the current shape's.
	id, description string
	list            slideList
	// texts are the shapes' first lines by ID, and joins the connectors between them.
	texts map[string]string
	joins []connector
}

type connector struct {
	from, to          string
	backward, forward bool
}

// drawing returns what is in a picture, text box or object in a paragraph.
func (p *prose) drawing(e element) string {
	switch e.name {
	case "subDoc":
		p.x.skip()
		return "[linked document left out]"
	case "object":
		object := p.x.tree(e)
		return embedded(cmp.Or(object.find("OLEObject").get("ProgID"), object.find("objectEmbed").get("progId"), object.find("control").get("name")))
	}
	p.shapes.description = ""
	if text := p.joined("\n"); text != "" {
		return text
	}
	return labelled("drawing", p.shapes.description)
}

func embedded(program string) string {
	if strings.HasPrefix(program, "Equation.") {
		return "[formula left out]"
	}
	return labelled("embedded object left out", program)
}

// object returns what stands for an element of a drawing, if anything does.
func (p *prose) object(e element) string {
	s := &p.shapes
	switch e.name {
	case "docPr", "cNvPr":
		if e.flag("hidden") && e.name == "cNvPr" {
			p.file.note(noteHidden)
			p.x.leave(max(p.x.depth-2, 1))
			return ""
		}
		description := cmp.Or(e.attr("descr"), e.attr("title"))
		if e.name == "docPr" || !p.x.within(p.inParagraph) || s.description == "" {
			s.description = description
		}
		s.id, s.list = e.attr("id"), slideList{}
		if link := p.x.tree(e).child("hlinkClick"); link != nil && p.rels.addresses[link.relationship()] != "" {
			return enclose("link", linkTo(p.rels.addresses[link.relationship()]))
		}
	case "ph":
		kind := e.attr("type")
		s.list.bulleted = s.onSlide && (kind == "" || kind == "body" || kind == "obj")
	case "shape": // in the older drawing language, VML
		s.description = e.attr("alt")
	case "blip", "imagedata":
		p.x.skip()
		if e.name == "blip" || e.relationship() != "" {
			return labelled("image", s.description)
		}
	case "textpath":
		return e.attr("string")
	case "videoFile", "quickTimeFile":
		return "[video]"
	case "audioFile", "wavAudioFile":
		return "[audio]"
	case "contentPart":
		return "[drawing]"
	case "oleObj", "control":
		p.x.skip()
		return embedded(cmp.Or(e.attr("progId"), e.attr("name")))
	case "chart":
		return p.related(e.relationship(), chart)
	case "relIds":
		return p.related(e.attr("dm"), diagram)
	case "cxnSp":
		s.connect(p.x.tree(e))
	case "graphicData":
		switch kind := path.Base(e.attr("uri")); kind {
		case ".", "picture", "table", "chart", "chartex", "diagram", "ole", "wordprocessingShape", "wordprocessingGroup", "wordprocessingCanvas":
		default:
			return embedded(kind)
		}
	case "bg", "extLst", "lstStyle", "timing":
		p.x.skip()
	}
	return ""
}

// related shows the part that a relationship leads to. Damage there spoils only that object.
func (p *prose) related(id string, show func(*node) string) string {
	root, err := p.file.tree(p.rels.byID[id], true)
	if err != nil {
		return labelled("chart or diagram left out", err.Error())
	}
	return show(root)
}

func (s *shapes) remember(text string) {
	if s.texts == nil {
		s.texts = map[string]string{}
	}
	if s.texts[s.id] == "" {
		s.texts[s.id] = oneLine(text)
	}
}

func (s *shapes) connect(line *node) {
	pointed := func(end string) bool { return cmp.Or(line.find(end).get("type"), "none") != "none" }
	s.joins = append(s.joins, connector{line.find("stCxn").get("id"), line.find("endCxn").get("id"), pointed("headEnd"), pointed("tailEnd")})
}

// connections lists the connectors between shapes that have text, as in a flow chart.
func (s *shapes) connections() string {
	var lines []string
	for _, c := range s.joins {
		signs := map[[2]bool]string{{false, false}: " — ", {false, true}: " → ", {true, false}: " ← ", {true, true}: " ↔ "}
		if from, to := s.texts[c.from], s.texts[c.to]; c.from != "" && c.to != "" && from != "" && to != "" {
			lines = append(lines, labelled("connector", from+signs[[2]bool{c.backward, c.forward}]+to))
		}
	}
	return strings.Join(lines, "\n")
}

// drawnText returns the paragraphs of a chart's or diagram's text on one line.
func drawnText(n *node) string {
	var l line
	for paragraph := range n.all("p") {
		for _, c := range paragraph.children {
			if text := c.child("t"); text != nil {
				format := runFormatOf(c.child("rPr"))
				l.add(format.letters(text.text()), format.look())
			} else if math := c.find("oMath"); math != nil {
				l.add(formula(math), look{})
			} else {
				l.separate()
			}
		}
		l.separate()
	}
	return oneLine(l.String())
}
