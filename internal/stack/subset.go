package stack

// Subset returns a table that has only some of t's stacks, and the ids that they have in it.
func (t *Table) Subset(ids []ID) (*Table, []ID) {
	subset := *t
	subset.locations, subset.byLocation, subset.recent = nil, map[Location]LocationID{}, new(recentAddresses)
	subset.frames, subset.ends, subset.slots, subset.alone, subset.scratch = nil, nil, make([]slot, 1<<10), nil, nil
	moved, renumbered := make([]LocationID, len(t.locations)), make([]ID, len(ids)) // moved is plus one
	var stack []LocationID
	for i, id := range ids {
		stack = stack[:0]
		for _, old := range t.Stack(id) {
			if location := t.locations[old]; moved[old] == 0 {
				subset.byLocation[location], subset.locations = LocationID(len(subset.locations)), append(subset.locations, location)
				moved[old] = LocationID(len(subset.locations))
			}
			stack = append(stack, moved[old]-1)
		}
		renumbered[i] = subset.intern(stack)
	}
	return &subset, renumbered
}
