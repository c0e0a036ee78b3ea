package stack

// Forget empties the table, for a user that keeps no ids and must not grow.
func (t *Table) Forget() {
	t.locations, t.frames, t.ends, t.alone = t.locations[:0], t.frames[:0], t.ends[:0], t.alone[:0]
	clear(t.byLocation)
	clear(t.recent[:])
	clear(t.slots)
}
