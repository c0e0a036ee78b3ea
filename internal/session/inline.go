package session

import (
	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
)

// AppendFrames appends the frames of a location: with Options.Inline, the functions that
// were inlined there, innermost first, and then the function that holds them. With
// lines, each has its own place in the source, which for all but the first is a call.
func (n *namer) AppendFrames(frames []stack.Frame, l stack.Location, lines bool) []stack.Frame {
	if !n.inline || l.Object == nil || l.Object.Kind == machine.Generated {
		return append(frames, n.Frame(l, lines))
	}
	own, found := n.frame(l, true, lines)
	for i, line := range found {
		f := own
		if lines {
			f.File, f.Line = line.File, line.Line
		}
		if i == len(found)-1 {
			own = f
		} else if line.Function != "" {
			f.Symbol, f.Inlined = line.Function, true
			frames = append(frames, f)
		}
	}
	return append(frames, own)
}

// addInlined gives a profile frames for the inlined functions, and stacks that have them.
func (s *Session) addInlined(p *aggregate.Profile, lines bool) {
	locations := s.Stacks.Locations()
	// The frames that were inlined at location i are those from bounds[i] to bounds[i+1].
	bounds := make([]stack.LocationID, len(locations)+1)
	bounds[0] = stack.LocationID(len(locations))
	for i, l := range locations {
		p.Frames = s.AppendFrames(p.Frames, l, lines)
		last := len(p.Frames) - 1
		own := p.Frames[last]
		if first := int(bounds[i]); first < last {
			own.File, own.Line = p.Frames[first].File, p.Frames[first].Line // a row shows the instruction's own line
		}
		p.Frames[i], p.Frames, bounds[i+1] = own, p.Frames[:last], stack.LocationID(last)
	}
	if len(p.Frames) == len(locations) {
		return
	}
	var all []stack.LocationID
	var spans [][2]int // by stack: its place in all, or nothing if it is as it was
	for _, cell := range p.Cells {
		for int(cell.Stack) >= len(spans) {
			spans = append(spans, [2]int{})
		}
		if spans[cell.Stack][1] != 0 {
			continue
		}
		start, plain := len(all), s.Stacks.Stack(cell.Stack)
		for _, id := range plain {
			for inlined := bounds[id]; inlined < bounds[id+1]; inlined++ {
				all = append(all, inlined)
			}
			all = append(all, id)
		}
		if len(all)-start == len(plain) {
			all = all[:start]
		} else {
			spans[cell.Stack] = [2]int{start, len(all)}
		}
	}
	p.Stacks = func(id stack.ID) []stack.LocationID {
		if int(id) >= len(spans) || spans[id][1] == 0 {
			return s.Stacks.Stack(id)
		}
		return all[spans[id][0]:spans[id][1]:spans[id][1]]
	}
}
