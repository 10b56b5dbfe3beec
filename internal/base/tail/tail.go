// Package tail keeps the end of a stream, in bounded memory.
package tail

import "sync"

// A Buffer keeps the last Size bytes written to it. It is safe for concurrent use.
type Buffer struct {
	Size int

	mu   sync.Mutex
	data []byte
}

// Write never fails.
func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, data[max(0, len(data)-b.Size):]...)
	b.data = b.data[max(0, len(b.data)-b.Size):]
	return len(data), nil
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}
