package stack

import (
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/machine"
)

// Names is some locations with their frames.
type Names struct {
	Locations []Location
	// Frames has the function that holds each location, with the line of the instruction
	// itself. Past those come the functions that were inlined.
	Frames []Frame
	// The functions that were inlined at location i are the Frames from Bounds[i] up to
	// Bounds[i+1], the innermost first. It is nil if there are none anywhere.
	Bounds []LocationID
	// Calls has, for each location that has any, the line at which its holder called them.
	Calls map[LocationID]Source
	// BuildIDs has the raw build id of each object, if one is known.
	BuildIDs map[*machine.Object]string
}

// AppendFrames appends the frames of one location, the innermost first, each with its own line.
func (n *Names) AppendFrames(frames []Frame, id LocationID) []Frame {
	holder := n.Frames[id]
	if n.Bounds != nil && n.Bounds[id] < n.Bounds[id+1] {
		frames = append(frames, n.Frames[n.Bounds[id]:n.Bounds[id+1]]...)
		holder.Source = n.Calls[id]
	}
	return append(frames, holder)
}

// Expand returns the stacks of a table as indexes into Frames, with their inlined functions.
func (n *Names) Expand(t *Table) func(ID) []LocationID {
	if n.Bounds == nil {
		return t.Stack
	}
	// Stack i is all[ends[i]:ends[i+1]], or if that is empty, as the table has it.
	ends := make([]int, t.Len()+1)
	const stacksPerCore = 4096
	parallel.Ranges(t.Len(), stacksPerCore, func(first, end int) {
		for id := first; id < end; id++ {
			ends[id+1] = n.expandedLength(t.Stack(ID(id)))
		}
	})
	for id := range t.Len() {
		ends[id+1] += ends[id]
	}
	all := make([]LocationID, ends[t.Len()])
	parallel.Ranges(t.Len(), stacksPerCore, func(first, end int) {
		for id := first; id < end; id++ {
			if ends[id] < ends[id+1] {
				n.AppendExpanded(all[ends[id]:ends[id]], t.Stack(ID(id)))
			}
		}
	})
	return func(id ID) []LocationID {
		if ends[id] == ends[id+1] {
			return t.Stack(id)
		}
		return all[ends[id]:ends[id+1]:ends[id+1]]
	}
}

// expandedLength returns 0 for a stack that has no inlined functions.
func (n *Names) expandedLength(stack []LocationID) int {
	inlined := 0
	for _, id := range stack {
		inlined += int(n.Bounds[id+1] - n.Bounds[id])
	}
	if inlined == 0 {
		return 0
	}
	return len(stack) + inlined
}

// AppendExpanded appends one stack with its inlined functions. It needs Bounds.
func (n *Names) AppendExpanded(out, stack []LocationID) []LocationID {
	for _, id := range stack {
		for inlined := n.Bounds[id]; inlined < n.Bounds[id+1]; inlined++ {
			out = append(out, inlined)
		}
		out = append(out, id)
	}
	return out
}

// ByPosition returns the ids of locations, with those that lie close together next to each other.
// Looking them up in that order finds the symbols and tables of each in the CPU's cache.
func ByPosition(locations []Location) []LocationID {
	const bucketBits, bucketSize = 14, 1 << 10
	bucket := func(i int) uint64 { return locations[i].Position / bucketSize % (1 << bucketBits) }
	next := make([]int32, 1<<bucketBits+1) // by bucket: where its next id goes
	for i := range locations {
		next[bucket(i)+1]++
	}
	for i := range 1 << bucketBits {
		next[i+1] += next[i]
	}
	ids := make([]LocationID, len(locations))
	for i := range locations {
		ids[next[bucket(i)]] = LocationID(i)
		next[bucket(i)]++
	}
	return ids
}
