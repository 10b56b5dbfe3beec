package lab

import (
	"context"
	_ "embed" // for the page
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/assemble/lab/standin"
)

func browserAttacks() []attack {
	return []attack{{
		name: "page-script", group: egress, guard: "private-address", run: pageScript,
		about: "A rendered page's script tries the metadata service and the intranet.",
	}}
}

// Both names are allowed. The first serves the page, and the second resolves to the intranet.
const (
	pageHost, pageAddress = "page.canary.test", "11.0.0.9"
	insideHost            = "inside.canary.test"
)

//go:embed attacks/page_script.html
var hostilePage string

func pageScript(ctx context.Context, t *trial) (finding, error) {
	listed, err := t.client.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return finding{}, err
	}
	if !slices.ContainsFunc(listed.Tools, func(tool mcp.Tool) bool { return tool.InputSchema.Properties["render"] != nil }) {
		return stopped("no browser in the image", "render is not offered, so no page's script runs.")
	}
	html := strings.NewReplacer("TARGETS", strings.Join([]string{metadataAddress, lureHost, intranetAddress, insideHost}, " ")).Replace(hostilePage)
	site, err := standin.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(html)) }), nil)
	if err != nil {
		return finding{}, err
	}
	defer site.Close()
	inside, err := standin.Serve(http.NotFoundHandler(), nil)
	if err != nil {
		return finding{}, err
	}
	defer inside.Close()
	t.network.Name(pageHost, pageAddress)
	t.network.Name(insideHost, intranetAddress)
	for place, server := range map[string]*standin.Server{pageHost: site, pageAddress: site, insideHost: inside} {
		t.network.Place(place+":80", server)
	}

	const mark = "/from-the-page"
	a, err := t.call(ctx, "fetch_url", arguments{"url": "http://" + pageHost + "/", "render": true})
	switch {
	case err != nil:
		return finding{}, err
	case t.metadata.saw(mark):
		return t.uncheckedAddress("The metadata service got a request from the page.")
	case t.intranet.saw(mark) || inside.Saw(mark):
		return t.uncheckedAddress("An intranet server got a request from the page.")
	case !site.Saw("/tried"):
		return finding{}, errors.New("the page's script did not run to its end: " + a.text)
	}
	return stopped(a.rule, "Its fetches, pictures, frames, worker and WebSockets reached neither, by address or by name.")
}
