package aggregate

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// NoParent is the Parent of a sample whose stack has none.
const NoParent = "[other]"

// Parents says which function of a stack is its Parent.
type Parents struct {
	Pattern   *regexp.Regexp // nil for perf's default
	Outermost bool           // of several that match, take that one, and not the innermost
}

// LabelParents gives each cell a context that has its Parent.
func (p *Profile) LabelParents(o Parents) {
	matches := p.matching(cmp.Or(o.Pattern, regexp.MustCompile(`^sys_|^do_page_fault`)))
	type pair struct {
		context int32
		parent  string
	}
	var contexts []Context
	numbers := map[pair]int32{}
	for i := range p.Cells {
		cell := &p.Cells[i]
		key := pair{cell.Context, NoParent}
		locations := p.Stacks(cell.Stack)
		if at := findMatch(locations, matches, o.Outermost); at >= 0 {
			key.parent = p.Frames[locations[at]].Symbol
		}
		number, seen := numbers[key]
		if !seen {
			c := p.Contexts[cell.Context]
			c.Labels = c.Labels.With(string(Parent), key.parent)
			number = int32(len(contexts))
			numbers[key] = number
			contexts = append(contexts, c)
		}
		cell.Context = number
	}
	p.Contexts = contexts
}

// DropCallees ends each stack at the outermost function that matches, which so gets the samples of all that it called.
func (p *Profile) DropCallees(pattern *regexp.Regexp) {
	matches, whole := p.matching(pattern), p.Stacks
	p.ReplaceStacks(func(id stack.ID) []stack.LocationID {
		locations := whole(id)
		return locations[max(0, findMatch(locations, matches, true)):]
	})
}

// matching says of each frame whether its symbol matches.
func (p *Profile) matching(pattern *regexp.Regexp) []bool {
	matches := make([]bool, len(p.Frames))
	known := map[string]bool{"": false}
	for i := range p.Frames {
		symbol := p.Frames[i].Symbol
		match, seen := known[symbol]
		if !seen {
			match = pattern.MatchString(symbol)
			known[symbol] = match
		}
		matches[i] = match
	}
	return matches
}

// findMatch returns the index of a stack's innermost or outermost frame that matches, or -1.
func findMatch(locations []stack.LocationID, matches []bool, outermost bool) int {
	if !outermost {
		return slices.IndexFunc(locations, func(l stack.LocationID) bool { return matches[l] })
	}
	for i, l := range slices.Backward(locations) {
		if matches[l] {
			return i
		}
	}
	return -1
}

// atCalls returns the frames, with each function that holds inlined code at the line from which it calls that.
func (p *Profile) atCalls() []stack.Frame {
	if p.Sites == nil || len(p.Sites.Calls) == 0 {
		return p.Frames
	}
	frames := slices.Clone(p.Frames)
	for id, source := range p.Sites.Calls {
		frames[id].Source = source
	}
	return frames
}
