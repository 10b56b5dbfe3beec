package cofferdam_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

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
	fmt.Println(result.Meta.Outcome, result.Text)

	// MCP clients can now connect to http://ADDRESS/mcp.
	if address := os.Getenv("ADDRESS"); address != "" {
		mux := http.NewServeMux()
		mux.Handle("/", s.Handler())
		web := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		log.Print(web.ListenAndServe())
	}
}
