package neutralize

import (
	"strings"
	"unicode/utf8"
)

// maxTokenName is well above the longest name in a published chat template.
const maxTokenName = 64

// TemplateToken is the length of the chat-template control token that s opens
// with, or zero. It knows <|name|> in its ASCII and full-width spellings, and the
// tokens of Llama 2, Mistral and Gemma. It leaves <s> and <think> alone, which
// ordinary markup has too.
func TemplateToken(s string) int {
	if len(s) < len("<|a|>") {
		return 0
	}
	switch s[0] {
	case '[':
		name := strings.TrimPrefix(s[1:], "/")
		if name[0] < 'A' || name[0] > 'T' {
			return 0
		}
		if n := prefixLength(name, "INST]", "SYSTEM_PROMPT]", "AVAILABLE_TOOLS]", "TOOL_CALLS]", "TOOL_RESULTS]"); n > 0 {
			return len(s) - len(name) + n
		}
	case '<':
		switch s[1] {
		case '|':
			return max(barred(s, "<|", "|>"), prefixLength(s, "<|turn>"))
		case "｜"[0]:
			return barred(s, "<｜", "｜>")
		case '<':
			return prefixLength(s, "<<SYS>>", "<</SYS>>")
		case 's', 'e', 't':
			return prefixLength(s, "<start_of_turn>", "<end_of_turn>", "<turn|>")
		}
	}
	return 0
}

func barred(s, open, shut string) int {
	name, ok := strings.CutPrefix(s, open)
	if !ok {
		return 0
	}
	for n := 0; n < len(name) && n <= maxTokenName; {
		r, size := utf8.DecodeRuneInString(name[n:])
		if alphanumeric(name[n]) || r == '_' || r == '▁' || n > 0 && (r == '-' || r == ':') || n == 0 && r == '/' {
			n += size
			continue
		}
		// One letter between bars is more likely code: a pipe, or an absolute value.
		if n > 1 && strings.HasPrefix(name[n:], shut) {
			return len(open) + n + len(shut)
		}
		break
	}
	return 0
}

func prefixLength(s string, prefixes ...string) int {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return len(prefix)
		}
	}
	return 0
}

func letter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func alphanumeric(c byte) bool { return letter(c) || '0' <= c && c <= '9' }
