package browser

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/view/listing"
	"github.com/sideband-perf/sideband/internal/view/terminal"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/record"
)

// Snapshot is a profile to browse.
type Snapshot struct {
	Profile *aggregate.Profile
	// Annotate returns the code of a frame's function, with the samples of the contexts
	// that keep accepts, and the total of those.
	Annotate func(f *stack.Frame, keep func(*aggregate.Context) bool) (*annotate.Listing, annotate.Weights, error)
	// KeepFrame, if set, is a filter that depends on the profile's functions. Rows must pass it too.
	KeepFrame func(*stack.Frame) bool

	Status string // of a live profile: its rate and its loss
	Lossy  bool
}

// Table is a set of events that stand side by side.
type Table struct {
	Title  string
	Events []int
}

// Options say how a profile is first shown.
type Options struct {
	Name    string // of the recording, or of what is being sampled
	Header  string // what the recording says of itself
	Tables  []Table
	Shape   aggregate.Options // but for its Events
	Layout  text.Table
	Rows    int // the most to show; 0 for all
	Notices func() []string
	Live    *Live // nil for a recording
}

// Live is the source of a profile that changes. Its weights have decayed, so only shares are shown.
type Live struct {
	Interval time.Duration
	Zero     bool // forget at each refresh, in place of decay
	Refresh  func(zero bool) (Snapshot, error)
}

// Browse shows a profile until the user leaves.
func Browse(first Snapshot, o Options) error {
	w := &window{notices: o.Notices}
	p := newProfilePage(w, first, o)
	var clock terminal.Clock
	if o.Live != nil {
		// The first refresh comes early, so that the screen is not long empty.
		timer := time.NewTimer(min(o.Live.Interval, time.Second/2))
		defer timer.Stop()
		clock.Ticks = timer.C
		clock.Tick = func() error {
			defer timer.Reset(o.Live.Interval)
			return p.refresh()
		}
	}
	return terminal.Run(w, clock)
}

// profilePage is a histogram whose rows open into call trees.
type profilePage struct {
	Options
	window   *window
	snapshot Snapshot

	table   int
	callees bool // trees show what a row calls, and not what calls it
	frozen  bool
	bySelf  bool // rows are ranked by their own samples, and not with their callees'
	search  string
	zooms   []zoom
	open    map[uint64]bool // by line, where the user has chosen
	allOpen bool

	histogram *aggregate.Histogram
	forest    *aggregate.Forest
	least     uint64            // the least weight of a node, in the tree that is being built
	rows      []aggregate.Entry // without a hierarchy, all are at the last level
	trees     map[*aggregate.Row]*aggregate.Node
	widths    []int // of each key's labels
	lines     []line
	cursor    cursor
	seed      maphash.Seed
}

// A zoom narrows the profile. One of its functions may be nil.
type zoom struct {
	key, label string
	context    func(*aggregate.Context) bool
	frame      func(*stack.Frame) bool
}

func newProfilePage(w *window, first Snapshot, o Options) *profilePage {
	p := &profilePage{
		Options:  o,
		window:   w,
		snapshot: first,
		callees:  o.Shape.CallerFirst && o.Shape.Children,
		open:     map[uint64]bool{},
		seed:     maphash.MakeSeed(),
	}
	p.sum()
	w.push(p)
	return p
}

func (p *profilePage) refresh() (err error) {
	if p.frozen {
		return nil
	}
	if p.snapshot, err = p.Live.Refresh(p.Live.Zero); err != nil {
		return err
	}
	p.sum()
	for _, shown := range p.window.pages {
		if code, ok := shown.(*codePage); ok {
			code.reload()
		}
	}
	return nil
}

func (p *profilePage) keepContext(c *aggregate.Context) bool {
	if p.Shape.KeepContext != nil && !p.Shape.KeepContext(c) {
		return false
	}
	return !slices.ContainsFunc(p.zooms, func(z zoom) bool { return z.context != nil && !z.context(c) })
}

func (p *profilePage) keepFrame(f *stack.Frame) bool {
	if p.Shape.KeepFrame != nil && !p.Shape.KeepFrame(f) {
		return false
	}
	if p.snapshot.KeepFrame != nil && !p.snapshot.KeepFrame(f) {
		return false
	}
	return !slices.ContainsFunc(p.zooms, func(z zoom) bool { return z.frame != nil && !z.frame(f) })
}

// sum makes the histogram anew.
func (p *profilePage) sum() {
	shape := p.Shape
	shape.Events = p.Tables[p.table].Events
	shape.KeepContext = p.keepContext
	shape.KeepFrame = p.keepFrame
	shape.Rooted = true
	shape.CallerFirst = p.callees
	shape.Children = shape.Children || p.callees
	if p.bySelf {
		shape.Order = []aggregate.Field{aggregate.Overhead}
	}
	p.histogram = aggregate.NewHistogram(p.snapshot.Profile, shape)
	p.trees = map[*aggregate.Row]*aggregate.Node{}
	p.forest = p.histogram.Forest(func(*aggregate.Node) uint64 { return p.least })
	p.choose()
}

// choose picks the histogram's rows that are to be shown.
func (p *profilePage) choose() {
	wanted := strings.ToLower(p.search)
	matches := func(label string) bool { return strings.Contains(strings.ToLower(label), wanted) }
	symbol := slices.Index(p.Shape.Keys, aggregate.Symbol)
	p.rows = nil
	p.widths = make([]int, len(p.Shape.Keys))
	var above []aggregate.Entry // groups that are shown only if a row of theirs is
	for _, row := range p.entries() {
		above = slices.DeleteFunc(above, func(e aggregate.Entry) bool { return e.Level >= row.Level })
		searched := row.Labels
		if symbol >= 0 {
			searched = searched[symbol : symbol+1]
		}
		if p.Layout.TooLight(p.histogram, row.Row) {
			continue
		}
		if wanted != "" && !slices.ContainsFunc(searched, matches) {
			above = append(above, row)
			continue
		}
		for i, label := range row.Labels {
			p.widths[i] = max(p.widths[i], terminal.Cells(label))
		}
		p.rows = append(append(p.rows, above...), row)
		above = nil
		if p.Rows > 0 && len(p.rows) >= p.Rows {
			break
		}
	}
	p.unfold()
}

func (p *profilePage) entries() []aggregate.Entry {
	if p.Layout.Hierarchy {
		return p.histogram.Outline()
	}
	entries := make([]aggregate.Entry, len(p.histogram.Rows))
	for i, row := range p.histogram.Rows {
		entries[i] = aggregate.Entry{Row: row, Level: len(p.Shape.Keys) - 1}
	}
	return entries
}

func (p *profilePage) press(key string) bool {
	if p.cursor.move(key, len(p.lines)) || p.pressForView(key) || p.Live != nil && p.pressLive(key) {
		return true
	}
	return len(p.lines) > 0 && p.pressOnLine(key, p.lines[p.cursor.at])
}

func (p *profilePage) pressForView(key string) bool {
	switch key {
	case "Tab", "Backtab":
		if len(p.Tables) == 1 {
			p.window.message = "There is no other event."
		}
		p.table = step(p.table, len(p.Tables), key == "Tab")
		p.sum()
	case "/":
		p.window.prompt = &prompt{label: " Search: ", text: []rune(p.search), change: func(text string) {
			p.search = text
			p.cursor.at = 0
			p.choose()
		}}
	case "E", "C":
		p.allOpen = key == "E"
		clear(p.open)
		p.unfold()
	case "g":
		if !p.Shape.Trees {
			p.window.message = noChains
			break
		}
		if p.Layout.Hierarchy {
			p.window.message = "A hierarchy has only callers. For callees, leave out -H."
			break
		}
		p.callees = !p.callees
		p.sum()
	case "s":
		if !p.histogram.Children && len(p.Shape.Order) == 0 {
			p.window.message = "The rows are sorted by their own samples already."
			break
		}
		p.bySelf = !p.bySelf
		p.cursor.at = 0
		p.sum()
	case "F":
		p.Shape.Relative = !p.Shape.Relative
		p.sum()
	case "i":
		if p.Header == "" {
			return false
		}
		p.window.read("About "+p.Name, p.Header)
	case "Esc":
		p.widen()
	default:
		return false
	}
	return true
}

const noChains = "There are no call chains to show. Sample with -g to get them."

// step returns the next or the previous of n places, going round.
func step(at, n int, forward bool) int {
	if forward {
		return (at + 1) % n
	}
	return (max(at, 0) + n - 1) % n
}

func (p *profilePage) pressLive(key string) bool {
	switch key {
	case "f":
		p.frozen = !p.frozen
	case "z":
		p.Live.Zero = !p.Live.Zero
	default:
		return false
	}
	return true
}

func (p *profilePage) pressOnLine(key string, l line) bool {
	if l.group && p.pressOnGroup(key, l) {
		return true
	}
	switch key {
	case "Enter", "+", "e", "Right", "Left":
		p.fold(key, l)
	case "a":
		p.annotate(l)
	case "V":
		p.describe(l)
	case "t", "d", "k":
		p.narrow(key, l)
	default:
		return false
	}
	return true
}

// widen undoes the search, or else the last zoom.
func (p *profilePage) widen() {
	if p.search != "" {
		p.search = ""
		p.choose()
	} else if len(p.zooms) > 0 {
		p.zooms = p.zooms[:len(p.zooms)-1]
		p.sum()
	}
}

// narrow zooms in as a key says, or out if that key has zoomed in.
func (p *profilePage) narrow(key string, l line) {
	if i := slices.IndexFunc(p.zooms, func(z zoom) bool { return z.key == key }); i >= 0 {
		p.zooms = slices.Delete(p.zooms, i, i+1)
		p.sum()
		return
	}
	z := zoom{key: key}
	object := l.frame.Object
	switch key {
	case "t":
		thread := p.histogram.Busiest(l.row)
		if thread == nil {
			p.window.message = "No one thread is known for this row."
			return
		}
		z.label = fmt.Sprintf("thread %s (%d)", thread.Comm, thread.TID)
		z.context = func(c *aggregate.Context) bool { return c.Thread != nil && c.Thread.TID == thread.TID }
	case "d":
		z.label = "file " + object
		z.frame = func(f *stack.Frame) bool { return f.Object == object }
	default:
		z.label = "kernel"
		z.frame = func(f *stack.Frame) bool { return f.Mode == record.ModeKernel }
	}
	p.zooms = append(p.zooms, z)
	p.sum()
}

// namesFunctions reports whether each row is of one function.
func (p *profilePage) namesFunctions() bool { return slices.Contains(p.Shape.Keys, aggregate.Symbol) }

func (p *profilePage) annotate(l line) {
	if l.depth == 0 && !p.namesFunctions() {
		p.window.message = "These rows are not functions. To annotate, add sym to --sort."
		return
	}
	frame := *l.frame
	code := &codePage{window: p.window, sharesOnly: p.Live != nil, functions: []Function{p.function(frame)}}
	code.callee = func(name string) Function { return p.function(stack.Frame{Symbol: name}) }
	_ = code.open() // A failure is shown as a message.
}

func (p *profilePage) function(frame stack.Frame) Function {
	return Function{Name: frame.Name(), Load: func() (*annotate.Listing, listing.Events, error) {
		l, total, err := p.snapshot.Annotate(&frame, p.keepContext)
		return l, listing.Events{Title: p.Tables[p.table].Title, Indexes: p.Tables[p.table].Events, Total: total}, err
	}}
}

func (p *profilePage) describe(l line) {
	var b strings.Builder
	if l.depth == 0 {
		for i, key := range p.Shape.Keys[:l.level+1] {
			fmt.Fprintf(&b, "%s: %s\n", strings.TrimSpace(key.Title()), strings.TrimSpace(l.row.Labels[i]))
		}
	} else {
		fmt.Fprintf(&b, "Symbol: %s\n", l.frame.Name())
	}
	if (l.depth > 0 || p.namesFunctions()) && !l.group && l.frame.Path != "" {
		fmt.Fprintf(&b, "Path: %s\n", l.frame.Path)
	}
	p.window.read("In full", b.String())
}

func (p *profilePage) hints() string {
	hints := "? help, q quit, a annotate, / search"
	if p.search != "" || len(p.zooms) > 0 {
		hints += ", Esc widen"
	}
	if p.Shape.Trees && p.callees {
		hints += ", Enter callees, g callers"
	} else if p.Shape.Trees && !p.Layout.Hierarchy {
		hints += ", Enter callers, g callees"
	}
	if p.histogram.Children {
		hints += ", s sort"
	}
	if len(p.Tables) > 1 {
		hints += ", Tab event"
	}
	if p.Live != nil {
		hints += ", f freeze"
	}
	return hints + ", t thread, d file"
}

func (p *profilePage) help() string {
	own := "i            show what the recording says of itself\n"
	if p.Live != nil {
		own = "f            freeze the display, or let it go on\n" +
			"z            start afresh at each refresh, or decay\n"
	}
	return `Enter +      open or close a call tree; Right and Left do too
e            open or close all that is under this line
E C          open or close every row
g            show callers in the trees, or callees
s            sort by Self, or as at first
a            annotate this function
/            search for a symbol
t d k        narrow to this row's busiest thread, its file, or the kernel
Esc          undo the search, or the last narrowing
F            show shares of all samples, or of those narrowed to
Tab          go to the next event; Shift-Tab to the previous
V            show this line's names in full
` + own
}
