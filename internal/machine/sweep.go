package machine

import (
	"iter"
	"maps"
)

// Threads yields the threads that the machine knows, which include those that have exited.
func (m *Machine) Threads() iter.Seq[*Thread] { return maps.Values(m.threads) }

// Sweep bounds a machine that runs without end. It drops the threads that are gone, and
// the objects that are neither mapped nor in keep, to which it adds those that are mapped.
// The code in keep may lose its Programs.
func (m *Machine) Sweep(gone []*Thread, keep map[*Object]bool) {
	for _, t := range gone {
		if m.threads[t.TID] == t {
			delete(m.threads, t.TID)
		}
	}
	m.recent = nil
	m.Mapped(keep)
	maps.DeleteFunc(m.objects, func(_ objectKey, o *Object) bool { return !keep[o] })
	m.loads.trim()
}

// Mapped adds to a set the objects of all address spaces.
func (m *Machine) Mapped(set map[*Object]bool) {
	seen := map[*node]bool{}
	var walk func(*node)
	walk = func(n *node) {
		if n != nil && !seen[n] {
			seen[n], set[n.Object] = true, true
			walk(n.below)
			walk(n.above)
		}
	}
	walk(m.Kernel.root)
	for _, t := range m.threads {
		walk(t.Space.root)
	}
}
