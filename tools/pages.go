package tools

import (
	"container/list"
	"sync"
	"time"
)

const (
	// pageLife is long enough to read a document through, and no longer.
	pageLife = 10 * time.Minute
	// pageRoom bounds the text of all cached pages together.
	pageRoom = 32 << 20
	// pagesPerSubject keeps a busy subject from pushing out everyone else's pages.
	pagesPerSubject = 16
)

// A pageKey names a page as one caller fetched it under one set of rules.
type pageKey struct {
	identity string
	// grant changes with the policy and with a token's narrowing, so that a page
	// is never served to a call that could not have fetched it.
	grant       string
	url         string
	raw, render bool
}

// A pageCache holds converted pages while a caller reads on, so that the parts
// come from one download and join up.
type pageCache struct {
	now func() time.Time

	mu    sync.Mutex
	byKey map[pageKey]*list.Element
	byAge list.List // of cachedPage, oldest first
	bytes int
}

type cachedPage struct {
	key     pageKey
	page    *page
	expires time.Time
}

func newPageCache(now func() time.Time) *pageCache {
	return &pageCache{now: now, byKey: map[pageKey]*list.Element{}}
}

// get returns nil if the page is not held.
func (c *pageCache) get(key pageKey) *page {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
	if held := c.byKey[key]; held != nil {
		return cached(held).page
	}
	return nil
}

// put replaces what is held under key. A nil page only removes it.
func (c *pageCache) put(key pageKey, p *page) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.trim()
	if held := c.byKey[key]; held != nil {
		c.remove(held)
	}
	if p == nil || p.size() > pageRoom {
		return
	}
	c.byKey[key] = c.byAge.PushBack(cachedPage{key, p, c.now().Add(pageLife)})
	c.bytes += p.size()

	theirs := 0
	for e := c.byAge.Back(); e != nil; e = e.Prev() {
		if cached(e).key.identity == key.identity {
			if theirs++; theirs > pagesPerSubject {
				c.remove(e)
				return
			}
		}
	}
}

func (c *pageCache) trim() {
	now := c.now()
	for e := c.byAge.Front(); e != nil && (c.bytes > pageRoom || now.After(cached(e).expires)); e = c.byAge.Front() {
		c.remove(e)
	}
}

func (c *pageCache) remove(e *list.Element) {
	held := cached(e)
	c.byAge.Remove(e)
	delete(c.byKey, held.key)
	c.bytes -= held.page.size()
}

func cached(e *list.Element) cachedPage {
	held, _ := e.Value.(cachedPage)
	return held
}
