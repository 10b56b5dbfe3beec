// A program in another module, which uses nothing but the root package.
package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"cofferdam"
)

func main() {
	ctx, token := context.Background(), os.Args[2]
	s, err := cofferdam.Open(ctx, cofferdam.Options{Home: os.Args[1], Cache: os.Getenv("COFFERDAM_CACHE")})
	if err != nil {
		fmt.Println("open:", err)
		return
	}
	for name, token := range map[string]string{"good": token, "forged": token + "x", "reader": os.Args[3]} {
		result, err := s.Call(ctx, token, "run_code", map[string]any{"code": "print(6 * 7)"})
		fmt.Printf("%s: %s, refused %t, answered %t\n", name, result.Meta.Outcome, err != nil, strings.Contains(result.Text, "42"))
	}

	mux := http.NewServeMux()
	mux.Handle("/", s.Handler())
	web := httptest.NewServer(mux)
	defer web.Close()
	for name, token := range map[string]string{"good": token, "forged": token + "x"} {
		request, _ := http.NewRequest(http.MethodPost, web.URL+"/mcp", strings.NewReader(
			`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`))
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		if response, err := http.DefaultClient.Do(request); err == nil {
			fmt.Printf("%s over HTTP: %d\n", name, response.StatusCode)
			response.Body.Close()
		}
	}

	fmt.Println("close:", s.Close())
	_, err = s.Call(ctx, token, "run_code", map[string]any{"code": "1"})
	fmt.Println("after:", err)
}
