package wire

import (
	"encoding/json"
	"io"
)

// NetPage is the kind of NetRequest that a PageRequest follows.
const NetPage = "page"

// maxPageRequest has room for a long URL and a browser's worth of cookies.
const maxPageRequest = 64 << 10

// Render asks for a page's scripts to be run before it is converted.
type Render struct {
	// Header is what a browser needs of the reply's: its cookies and its security policy.
	Header map[string][]string `json:"header,omitempty"`
}

// A PageRequest is one that a page makes while it is rendered. It has a connection
// to Call.Network to itself, and no body. The answer is an HTTP/1.1 response, or
// the end of the connection if the request is refused or fails.
type PageRequest struct {
	Method string              `json:"method"`
	URL    string              `json:"url"`
	Header map[string][]string `json:"header,omitempty"`
}

// Send writes the request, with the NetRequest before it.
func (r PageRequest) Send(w io.Writer) error {
	if err := (NetRequest{Kind: NetPage, Type: "tcp"}).Send(w); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(r)
}

// ReadPageRequest reads what follows the NetRequest. All of it is untrusted.
func ReadPageRequest(r io.Reader) (request PageRequest, err error) {
	err = json.NewDecoder(io.LimitReader(r, maxPageRequest)).Decode(&request)
	return request, err
}
