package cofferdam_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"cofferdam"
)

// The home is one that `cofferdam init` has set up, and the token comes from
// `cofferdam token new`.
func Example() {
	ctx := context.Background()
	s, err := cofferdam.Open(ctx, cofferdam.Options{Home: os.Getenv("COFFERDAM_HOME"), Cache: os.Getenv("COFFERDAM_CACHE")})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()

	result, err := s.Call(ctx, os.Getenv("COFFERDAM_TOKEN"), "run_code", map[string]any{"code": "print(6 * 7)"})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Meta.Outcome, strings.Contains(result.Text, "\n42\n"))
	// Output: ok true
}

// A program would give the handler to its own http.Server, and MCP clients would
// connect to /mcp there.
func ExampleServer_Handler() {
	s, err := cofferdam.Open(context.Background(), cofferdam.Options{Home: os.Getenv("COFFERDAM_HOME"), Cache: os.Getenv("COFFERDAM_CACHE")})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	web := httptest.NewServer(s.Handler())
	defer web.Close()

	for _, token := range []string{os.Getenv("COFFERDAM_TOKEN"), "forged"} {
		request, _ := http.NewRequest(http.MethodPost, web.URL+"/mcp", strings.NewReader(
			`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`))
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		response, err := web.Client().Do(request)
		if err != nil {
			log.Print(err)
			return
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	// Output:
	// 200 OK
	// 401 Unauthorized
}
