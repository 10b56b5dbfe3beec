package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"cofferdam/internal/host/egress/robots"
)

const (
	// robotsRedirects is what RFC 9309 asks a crawler to follow.
	robotsRedirects = 5
	// robotsLifetime is well inside the RFC's 24 hours.
	robotsLifetime = 10 * time.Minute
	// robotsCacheBytes bounds the files kept; each counts for at least robotsEntryBytes.
	robotsCacheBytes = 4 << 20
	robotsEntryBytes = 4 << 10

	robotsCure = "start the server with --ignore-robots-txt to fetch it anyway"
)

// obeyRobots returns an error if the site does not want the request made.
func (c *Call) obeyRobots(ctx context.Context, x *request) error {
	if x.url.Path == robots.Path {
		return nil
	}
	site := origin(x.url)
	rules, known := c.egress.robots.get(site, c.egress.config.Now())
	if !known {
		file, settled, err := c.fetchRobots(ctx, x)
		if err != nil {
			return err
		}
		rules = robots.Parse(file, c.egress.config.UserAgent)
		if settled {
			c.egress.robots.put(site, rules, len(file), c.egress.config.Now())
		}
	}
	if !rules.Allows(x.url) {
		return deny(x.target, ruleRobots, "the site's robots.txt does not allow this page to be fetched", robotsCure)
	}
	return nil
}

// fetchRobots returns the site's file, which is empty if it is unavailable. The
// answer is not settled if this caller's rules kept the file out of reach.
func (c *Call) fetchRobots(ctx context.Context, page *request) (file string, settled bool, err error) {
	u, t := &url.URL{Scheme: page.url.Scheme, Host: page.url.Host, Path: robots.Path}, page.target
	for range robotsRedirects + 1 {
		// Nobody is asked about a host that only robots.txt leads to, and a file
		// outside the allowed paths is not worth a denial.
		g, denial := c.rules.reach(forFetch, t)
		if denial == nil {
			_, denial = g.permit(t, http.MethodGet, u)
		}
		if denial != nil || (t.Host != page.target.Host && g.open && (g.unlisted || !page.allowed.open)) {
			return "", false, nil
		}
		x := c.newGet(u, t)
		x.anonymous, x.robots = true, true
		x.header.Set("Accept", "text/plain")
		x.header.Set("Accept-Encoding", "identity")
		resp, err := c.send(ctx, x)
		if _, denied := errors.AsType[*Denial](err); denied && t != page.target {
			return "", false, nil
		}
		if err != nil {
			return "", false, err
		}
		if !isRedirect(resp) {
			file, err = readRobots(page, resp)
			return file, true, err
		}
		_ = resp.Body.Close()
		if u, t, err = followRedirect(u, resp); err != nil {
			break
		}
	}
	return "", true, nil
}

// readRobots follows RFC 9309: a 4xx allows every page, 401 and 403 too, and a 5xx none.
func readRobots(page *request, resp *http.Response) (string, error) {
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return "", deny(page.target, ruleRobots, fmt.Sprintf("the site's robots.txt gave status %d, which RFC 9309 takes to forbid every page", resp.StatusCode), "try later, or "+robotsCure)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		// Reading a short error page lets the page itself use the connection.
		if 0 < resp.ContentLength && resp.ContentLength <= robotsEntryBytes {
			_, _ = io.Copy(io.Discard, resp.Body)
		}
		return "", nil
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, robots.MaxSize))
	if _, capped := errors.AsType[*Denial](err); err != nil && !capped {
		return "", fmt.Errorf("reading robots.txt: %w", err)
	}
	file := string(data)
	if len(file) == robots.MaxSize {
		// Half a line could forbid more than the whole.
		file = file[:strings.LastIndexAny(file, "\r\n")+1]
	}
	return file, nil
}

// robotsCache is shared by all callers. It holds only what sites publish to
// anonymous visitors, and is consulted after the caller's rules allow the site.
type robotsCache struct {
	mu      sync.Mutex
	entries map[string]robotsEntry
	bytes   int
}

type robotsEntry struct {
	rules   robots.Rules
	expires time.Time
}

func (c *robotsCache) get(origin string, now time.Time) (robots.Rules, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[origin]
	return entry.rules, now.Before(entry.expires)
}

func (c *robotsCache) put(origin string, rules robots.Rules, size int, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size = max(size, robotsEntryBytes)
	if c.entries == nil || c.bytes+size > robotsCacheBytes {
		c.entries, c.bytes = map[string]robotsEntry{}, 0
	}
	c.entries[origin] = robotsEntry{rules, now.Add(robotsLifetime)}
	c.bytes += size
}
