package review

import (
	"io"
	"net/http"
	"net/url"

	"cofferdam/internal/host/peers"
)

// relay has the replica that served a call act on it, since its record, its journal and
// its files are there. That replica makes every check again.
func (v *visit) relay(replica, action string) error {
	if peers.Sent(v.r) {
		return errNoCall
	}
	form := url.Values{"do": {action}, "form": {v.formKey()}, "call": {v.r.Form.Get("call")}, "file": {v.r.Form.Get("file")}}
	header := http.Header{"Authorization": {"Bearer " + v.token}, "Content-Type": {"application/x-www-form-urlencoded"}}
	reply, err := v.config.Peers.Post(v.ctx(), replica, Path, header, []byte(form.Encode()))
	if err != nil {
		return &Problem{http.StatusServiceUnavailable, "The replica that served that call does not answer. Load the page again to see where things stand."}
	}
	defer reply.Body.Close()
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Disposition", "Content-Security-Policy", "Location"} {
		if value := reply.Header.Get(name); value != "" {
			v.w.Header().Set(name, value)
		}
	}
	v.w.WriteHeader(reply.StatusCode)
	_, _ = io.Copy(v.w, reply.Body) // the browser sees that it is cut short
	return nil
}
