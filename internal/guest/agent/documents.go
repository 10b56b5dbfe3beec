package agent

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/guest/extract"
	"cofferdam/internal/wire"
)

// extract parses in the agent itself, which saves starting a process.
func (b *box) extract(jobs []wire.Extract) (result wire.Result) {
	agent := b.agent.Load()
	done := make(chan struct{})
	defer close(done)
	// Most jobs are over before there is anything to watch.
	defer time.AfterFunc(firstTick, func() { b.watchHeap(agent, done) }).Stop()

	for i, job := range jobs {
		result.Documents = append(result.Documents, b.document(job, agent.Source(i, job.Size)))
	}
	return result
}

func (b *box) document(job wire.Extract, source wire.RemoteSource) wire.Document {
	switch {
	case job.Folder:
		return extract.Folder(context.Background(), job, source)
	case job.Page != nil && job.Page.Render != nil:
		return b.render(job, source)
	}
	return extract.Document(b.spare.Offer(context.Background()), job, source)
}

// startSpare leaves a converter waiting in a box that has rehearsed a PDF. It returns
// once that has loaded, so that the work is not left for the call.
func (b *box) startSpare() {
	const patience, pause = 2 * time.Second, 10 * time.Millisecond
	if b.spare.Start() != nil {
		return // A call starts its own, and says what is wrong.
	}
	for began := time.Now(); time.Since(began) < patience; {
		time.Sleep(pause)
		if p, alive := proctree.Read(b.spare.PID()); !alive || p.State == 'S' {
			break
		}
	}
	b.meter.rebase()
}

// render runs the browser as it would run code, since a page may take it over.
func (b *box) render(job wire.Extract, source wire.RemoteSource) wire.Document {
	var hit wire.Limit
	start := func(argv []string, files []*os.File) (func(), error) {
		stop, err := b.startConfined(argv, files)
		return func() { hit = stop() }, err
	}
	doc := extract.Rendered(context.Background(), job, source, extract.Box{Start: start, Dial: b.dial})
	if hit != "" && doc.Refusal != "" {
		doc.Limit, doc.Refusal = hit, "The browser ran out of memory. Fetch the page without render, or the operator can raise --memory."
	}
	return doc
}

// watchHeap gives the agent the code's memory, since no code runs in this call,
// and ends the job at that limit while the agent can still say why.
func (b *box) watchHeap(agent *wire.Agent, done <-chan struct{}) {
	debug.SetMemoryLimit(b.boot.Memory * 3 / 4)
	defer debug.SetMemoryLimit(agentHeap)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for {
		select {
		case <-done:
			return
		case <-time.After(firstTick):
		}
		metrics.Read(samples)
		if used := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64()); used > b.boot.Memory {
			agent.Finish(wire.Result{Limit: wire.LimitMemory, Peak: wire.Peak{Memory: used}})
			return
		}
	}
}
