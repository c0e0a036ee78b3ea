package flame

import (
	"encoding/json"
	"errors"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// HottestCode lists the n hottest functions of each event, and as many BPF functions again,
// which may since have been unloaded.
func HottestCode(p *annotate.Profile, events []int, n uint, sources *annotate.Sources) iter.Seq[Code] {
	return func(yield func(Code) bool) {
		seen := map[*annotate.Function]bool{}
		for _, event := range events {
			ranks := map[bool]uint{} // by whether a function is BPF's
			for _, f := range p.Hottest([]int{event}) {
				ranks[f.BPF]++
				if ranks[f.BPF] > n || seen[f] {
					continue
				}
				seen[f] = true
				if !yield(codeOf(p, f, sources)) {
					return
				}
			}
		}
	}
}

func codeOf(p *annotate.Profile, f *annotate.Function, sources *annotate.Sources) Code {
	const maxSize = 64 << 10 // some 15,000 instructions, each a row that the browser must lay out
	if f.End-f.Start > maxSize {
		return Code{Function: f, Err: errors.New("it is too long for this page. See: sideband annotate")}
	}
	l, err := p.Listing(f, annotate.ListingOptions{Lines: true, Sources: sources})
	return Code{Function: f, Listing: l, Err: err}
}

type listing struct {
	Problem string   `json:"problem,omitempty"`
	Samples []uint64 `json:"samples"` // by event
	Rows    []row    `json:"rows"`
	Inlined []string `json:"inlined,omitempty"` // the functions that rows came from
}

// A row is an instruction, or a line of source.
type row struct {
	Place   string   `json:"p"` // an address, or a file and line
	Text    string   `json:"t"`
	Source  bool     `json:"s,omitempty"`
	Periods []uint64 `json:"w,omitempty"` // by event
	Inlined int      `json:"i,omitempty"` // which of the listing's functions it came from, counting from 1
}

// An encodedListing takes a fraction of the memory of the instructions that it was made of.
type encodedListing struct {
	of   aggregate.Function
	json []byte
}

func (p *Page) encodeListings() (all []encodedListing, err error) {
	for code := range p.Code() {
		l := encodedListing{of: aggregate.Function{Name: code.Name, Object: code.Object, Start: code.Start}}
		if p.Baseline != nil {
			l.of.Name, l.of.Object = aggregate.LastingName(code.Name), aggregate.LastingName(code.Object)
		}
		l.json, err = json.Marshal(newListing(code, p.Profile.Events))
		if err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	return all, nil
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

func newListing(code Code, events []int) *listing {
	if code.Err != nil {
		return &listing{Problem: safe.Lines(code.Err.Error())}
	}
	l := &listing{Rows: make([]row, 0, len(code.Listing.Instructions))}
	for _, event := range events {
		l.Samples = append(l.Samples, code.Weights.Of(event).Samples)
	}
	for i := range code.Listing.Instructions {
		in := &code.Listing.Instructions[i]
		first := len(l.Rows)
		for _, source := range in.Source {
			place := safe.Text(path.Base(in.Line.File)) + ":" + strconv.Itoa(source.Number)
			l.Rows = append(l.Rows, row{Place: place, Text: safe.Text(strings.TrimRight(strings.ReplaceAll(source.Text, "\t", "    "), " \r")), Source: true})
		}
		r := instructionRow(in, code.Name, events)
		if code.IsSource() {
			r.Place, r.Text = safe.Text(path.Base(in.Line.File))+":"+strconv.Itoa(in.Line.Line), in.SourceText()
		}
		l.Rows = append(l.Rows, r)
		for i := first; i < len(l.Rows) && in.Line.Function != code.Name; i++ {
			l.Rows[i].Inlined = l.number(safe.Text(in.Line.Function))
		}
	}
	return l
}

func (l *listing) number(inlined string) int {
	if inlined != "" && !slices.Contains(l.Inlined, inlined) {
		l.Inlined = append(l.Inlined, inlined)
	}
	return 1 + slices.Index(l.Inlined, inlined)
}

func instructionRow(in *annotate.Instruction, function string, events []int) row {
	r := row{Place: strconv.FormatUint(in.Addr, 16), Text: in.String()}
	if offset, within := strings.CutPrefix(in.TargetName, function+"+"); within {
		r.Text += " <+" + safe.Text(offset) + ">"
	} else if in.TargetName != "" {
		r.Text += " <" + safe.Text(in.TargetName) + ">"
	}
	if in.Note != "" {
		r.Text += " // " + in.Note
	}
	if len(in.Weights) > 0 {
		for _, event := range events {
			r.Periods = append(r.Periods, in.Weights.Of(event).Period)
		}
	}
	return r
}
