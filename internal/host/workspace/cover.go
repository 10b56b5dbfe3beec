package workspace

import "cofferdam/internal/host/roots"

// Cover notes that the box gets the environment of that key, unless it has another. The
// paths over which that is mounted are left out of the selection, and of every later one.
func (w *Workspace) Cover(key string, covered func(name string) bool, selection *roots.Selection) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.environment != "" && w.environment != key {
		return false
	}
	w.environment, w.covered = key, covered
	selection.LeaveOut(covered)
	return true
}
