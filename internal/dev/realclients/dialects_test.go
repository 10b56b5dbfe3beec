//go:build clients

package realclients

const lastWords = "Done."

var anthropic = dialect{"/v1/messages", "messages", func(request object, m move) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": lastWords}, "end_turn"
	if m.tool != "" {
		name := "mcp__cofferdam__" + m.tool
		if m.tool == "ToolSearch" {
			name = m.tool
		}
		block, reason = object{"type": "tool_use", "id": m.id, "name": name, "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": encode(m.args)}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{"id": "msg_" + m.id, "type": "message", "role": "assistant", "model": request["model"], "content": []any{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}}

var responses = dialect{"/responses", "input", func(_ object, m move) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": lastWords}}}
	if m.tool != "" {
		item = object{"type": "function_call", "call_id": m.id, "namespace": "mcp__cofferdam", "name": m.tool, "arguments": encode(m.args)}
	}
	response := object{"id": "resp_" + m.id}
	return []object{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": response},
	}
}}

var gemini = dialect{":streamGenerateContent", "contents", func(_ object, m move) []object {
	part := object{"text": lastWords}
	if m.tool != "" {
		part = object{"functionCall": object{"id": m.id, "name": "mcp_cofferdam_" + m.tool, "args": m.args}}
	}
	return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
}}

var chat = dialect{"/chat/completions", "messages", func(_ object, m move) []object {
	delta, reason := object{"role": "assistant", "content": lastWords}, "stop"
	if m.tool != "" {
		call := object{"index": 0, "id": m.id, "type": "function", "function": object{"name": "cofferdam_" + m.tool, "arguments": encode(m.args)}}
		delta, reason = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	return []object{{"choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}}}
}}
