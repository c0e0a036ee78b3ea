package flame

import (
	"bytes"
	"errors"
	"iter"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
)

// HottestCode lists the n hottest functions of each event, and as many BPF functions again,
// which may since have been unloaded.
func HottestCode(p *annotate.Profile, events []int, n uint, sources *annotate.Sources) iter.Seq[Code] {
	return func(yield func(Code) bool) {
		options := annotate.ListingOptions{Lines: true, Sources: sources, Decoder: new(disasm.Decoder)}
		seen := map[*annotate.Function]bool{}
		for _, event := range events {
			ranks := map[bool]uint{} // by whether a function is BPF's
			for _, f := range p.Hottest([]int{event}) {
				ranks[f.BPF]++
				if ranks[f.BPF] > n || seen[f] {
					continue
				}
				seen[f] = true
				if !yield(codeOf(p, f, options)) {
					return
				}
			}
		}
	}
}

func codeOf(p *annotate.Profile, f *annotate.Function, options annotate.ListingOptions) Code {
	const maxSize = 64 << 10 // some 15,000 instructions, each a row that the browser must lay out
	if f.End-f.Start > maxSize {
		return Code{Function: f, Err: errors.New("it is too long for this page. See: sideband annotate")}
	}
	l, err := p.Listing(f, options)
	return Code{Function: f, Listing: l, Err: err}
}

// An encodedListing takes a fraction of the memory of the instructions that it was made of.
type encodedListing struct {
	of   aggregate.Function
	json []byte
}

func (p *Page) encodeListings() (all []encodedListing) {
	w := listingWriter{events: p.Profile.Events}
	for code := range p.Code() {
		l := encodedListing{of: aggregate.Function{Name: code.Name, Object: code.Object, Start: code.Start}}
		if p.Baseline != nil {
			l.of.Name, l.of.Object = aggregate.LastingName(code.Name), aggregate.LastingName(code.Object)
		}
		l.json = bytes.Clone(w.write(code))
		all = append(all, l)
	}
	return all
}

// assignListings gives each function the first of the listings that is its own.
func assignListings(all []encodedListing, functions []aggregate.Function) map[int][]byte {
	index := make(map[aggregate.Function]int, len(functions))
	for i, f := range functions {
		if f.Kind != stack.Inlined && f.Kind != stack.Command {
			index[aggregate.Function{Name: f.Name, Object: f.Object, Start: f.Start}] = i
		}
	}
	out := map[int][]byte{}
	for _, l := range all {
		i, ok := index[l.of]
		if !ok {
			l.of.Start = 0
			i, ok = index[l.of]
		}
		if ok && out[i] == nil {
			out[i] = l.json
		}
	}
	return out
}
