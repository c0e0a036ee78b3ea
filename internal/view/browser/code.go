package browser

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/listing"
	"github.com/sideband-perf/sideband/internal/view/shorten"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

// Function is a function whose code is loaded when it is to be shown.
type Function struct {
	Name string
	Load func() (*annotate.Listing, listing.Events, error)
}

// Annotate shows the first of the functions whose code can be had, and lets the user go on to the others.
func Annotate(functions []Function, view listing.Options, notices func() []string) error {
	w := &window{notices: notices}
	p := &codePage{window: w, functions: functions, view: view}
	p.callee = func(name string) Function {
		if i := slices.IndexFunc(functions, func(f Function) bool { return f.Name == name }); i >= 0 {
			return functions[i]
		}
		return Function{Name: name, Load: func() (*annotate.Listing, listing.Events, error) {
			return nil, listing.Events{}, fmt.Errorf("it is not among the %d functions chosen", len(functions))
		}}
	}
	if err := p.open(); err != nil {
		return err
	}
	return terminal.Run(w, terminal.Clock{})
}

// codePage is an annotated function.
type codePage struct {
	window     *window
	functions  []Function
	callee     func(name string) Function
	view       listing.Options
	sharesOnly bool
	noSource   bool
	addresses  bool // in place of offsets
	search     string

	current int
	listing *annotate.Listing
	events  listing.Events
	lines   []codeLine
	hot     []int // the lines with samples, the heaviest first
	cursor  cursor
}

// A codeLine is an instruction, or a line of source that comes before it.
type codeLine struct {
	*annotate.Instruction
	source *annotate.Source
}

// open shows the page, or else says why not.
func (p *codePage) open() error {
	p.current = -1
	err := p.turn(1)
	if err == nil {
		p.window.push(p)
	}
	return err
}

// turn goes to the nearest function in a direction that has code, and to its hottest line.
func (p *codePage) turn(direction int) (first error) {
	for i := p.current + direction; i >= 0 && i < len(p.functions); i += direction {
		err := p.load(i)
		if err == nil {
			p.cursor = cursor{}
			p.press("H")
			return nil
		}
		if first == nil {
			first = fmt.Errorf("cannot annotate %s: %w", shorten.Name(p.functions[i].Name, 40), err)
			p.window.message = strings.ReplaceAll(first.Error(), "\n", " ")
		}
	}
	return first
}

func (p *codePage) load(index int) error {
	l, events, err := p.functions[index].Load()
	if err == nil {
		p.current = index
		p.listing = l
		p.events = events
		p.arrange()
	}
	return err
}

// reload brings a live listing up to date.
func (p *codePage) reload() {
	if err := p.load(p.current); err != nil {
		p.window.message = "These shares are out of date: " + strings.ReplaceAll(err.Error(), "\n", " ")
	}
}

func (p *codePage) arrange() {
	p.lines, p.hot = nil, nil
	for i := range p.listing.Instructions {
		in := &p.listing.Instructions[i]
		for j := range in.Source {
			if !p.noSource {
				p.lines = append(p.lines, codeLine{in, &in.Source[j]})
			}
		}
		if in.Weights.Sum(p.events.Indexes).Samples > 0 {
			p.hot = append(p.hot, len(p.lines))
		}
		p.lines = append(p.lines, codeLine{Instruction: in})
	}
	event := p.events.Indexes[0]
	sorting.Stable(p.hot, func(a, b int) int {
		return aggregate.HeavierFirst(p.lines[a].Weights.Of(event), p.lines[b].Weights.Of(event))
	})
	p.cursor.at = max(0, min(p.cursor.at, len(p.lines)-1))
}

func (p *codePage) press(key string) bool {
	switch key {
	case "H", "Tab", "Backtab":
		if len(p.hot) == 0 {
			p.window.message = "No instruction has samples."
		} else if key == "H" {
			p.cursor.at = p.hot[0]
		} else {
			p.cursor.at = p.hot[step(slices.Index(p.hot, p.cursor.at), len(p.hot), key == "Tab")]
		}
	case "Enter", "Right":
		p.follow()
	case "/":
		from := p.cursor.at
		p.window.prompt = &prompt{label: " Search: ", change: func(text string) {
			p.search = text
			p.cursor.at = from
			p.find()
		}}
	case "n":
		p.find()
	case ">":
		_ = p.turn(1) // A failure is shown as a message.
	case "<":
		_ = p.turn(-1)
	default:
		return p.toggle(key) || p.cursor.move(key, len(p.lines))
	}
	return true
}

func (p *codePage) toggle(key string) bool {
	switch {
	case key == "s" && len(p.lines) > 0:
		addr := p.lines[p.cursor.at].Addr
		p.noSource = !p.noSource
		p.arrange()
		p.cursor.at = p.lineAt(addr)
	case key == "o":
		p.addresses = !p.addresses
	case key == "p":
		p.view.Global = !p.view.Global
	case key == "b" && !p.sharesOnly:
		p.view.Hits = !p.view.Hits
	case key == "t" && !p.sharesOnly:
		p.view.Figure = (p.view.Figure + 1) % (listing.Period + 1)
	default:
		return false
	}
	return true
}

func (p *codePage) lineAt(addr uint64) int {
	return slices.IndexFunc(p.lines, func(l codeLine) bool { return l.source == nil && l.Addr == addr })
}

// jump returns the line that the selected one jumps to, or -1.
func (p *codePage) jump() int {
	if len(p.lines) == 0 {
		return -1
	}
	if l := p.lines[p.cursor.at]; l.source == nil && l.Use != disasm.None {
		return p.lineAt(l.Target)
	}
	return -1
}

func (p *codePage) follow() {
	switch target := p.jump(); {
	case target >= 0:
		p.cursor.at = target
	case len(p.lines) > 0 && p.lines[p.cursor.at].source == nil && p.lines[p.cursor.at].TargetName != "":
		callee := *p
		callee.functions = []Function{p.callee(p.lines[p.cursor.at].TargetName)}
		_ = callee.open() // A failure is shown as a message.
	default:
		p.window.message = "Enter follows a jump or a call."
	}
}

func (p *codePage) find() {
	if p.search == "" {
		return
	}
	for i := range p.lines {
		at := (p.cursor.at + 1 + i) % len(p.lines)
		if strings.Contains(strings.ToLower(p.text(p.lines[at])), strings.ToLower(p.search)) {
			p.cursor.at = at
			return
		}
	}
	p.window.message = fmt.Sprintf("No line has %q.", p.search)
}

func (p *codePage) address(addr uint64) string {
	if p.listing.IsSource() {
		return strconv.FormatUint(addr-p.listing.Start, 10)
	}
	if !p.addresses {
		addr -= p.listing.Start
	}
	return strconv.FormatUint(addr, 16)
}

func (p *codePage) text(l codeLine) string {
	if l.source != nil {
		return strings.TrimSpace(strings.ReplaceAll(l.source.Text, "\t", " "))
	}
	if p.listing.IsSource() {
		return l.SourceText()
	}
	return p.view.Brief(p.listing, l.Instruction, p.address)
}

func (p *codePage) draw(c *canvas) {
	l := p.listing
	about := l.Object
	if len(p.functions) > 1 {
		about += fmt.Sprintf(" (%d of %d)", p.current+1, len(p.functions))
	}
	c.title(l.Name, about)
	p.drawHeading(c)
	from, to := p.cursor.show(len(p.lines), c.Height-c.Y)
	target := p.jump()
	digits := len(p.address(l.End - 1))
	if l.IsSource() {
		digits = len("9999")
	}
	for i := from; i < to; i++ {
		line := p.lines[i]
		c.Selected = i == p.cursor.at
		p.drawFigures(c, line)
		c.Put(" "+arrow(i, p.cursor.at, target), c.strong)
		if line.source != nil {
			p.drawSource(c, line)
		} else {
			c.Put(fmt.Sprintf("  %*s: ", digits, p.address(line.Addr)), c.faint)
			c.Put(listing.Arrow(p.listing, line.Instruction)+" ", c.strong)
			c.Put(shorten.Name(safe.Text(p.text(line)), c.Width-c.X), c.plain)
		}
		c.NewLine()
	}
}

func (p *codePage) figureWidth() int {
	if p.view.Figure == listing.Period {
		return 13
	}
	return 8
}

func (p *codePage) drawHeading(c *canvas) {
	heading := [...]string{"Percent", "Samples", "Period"}[p.view.Figure]
	c.Put(fmt.Sprintf("%*s", p.figureWidth()*len(p.events.Indexes), heading), c.strong)
	event := p.events.Indexes[0]
	scope := "this function"
	if p.view.Global {
		scope = "the profile"
	}
	if p.view.Hits {
		scope += "'s samples"
	}
	share := percent(p.listing.Weights.Of(event).Period, p.events.Total.Of(event).Period)
	about := fmt.Sprintf("   of %s. It has %.2f%% of %s", scope, share, p.events.Title)
	if p.view.Figure != listing.Percent {
		about = "   " + p.events.Title
	}
	if !p.sharesOnly {
		about += fmt.Sprintf(", in %d samples", p.listing.Weights.Sum(p.events.Indexes).Samples)
	}
	c.Put(about, c.faint)
	c.NewLine()
}

func (p *codePage) drawFigures(c *canvas, l codeLine) {
	for _, event := range p.events.Indexes {
		text := ""
		weight := l.Weights.Of(event)
		share := p.view.Share(l.Weights, p.listing, p.events, event)
		if l.source == nil && weight.Samples > 0 {
			text = [...]string{
				fmt.Sprintf("%.2f", share),
				strconv.FormatUint(weight.Samples, 10),
				strconv.FormatUint(weight.Period, 10),
			}[p.view.Figure]
		}
		c.Put(fmt.Sprintf("%*s", p.figureWidth(), text), c.heat(share))
	}
}

func (p *codePage) drawSource(c *canvas, l codeLine) {
	file := cmp.Or(l.Line.File, "??")
	if !p.view.FullPaths {
		file = path.Base(file)
	}
	place := "  " + file + ":" + strconv.Itoa(l.source.Number)
	if p.text(l) == "" { // the file could not be read
		c.Put(place[2:], c.source)
		return
	}
	c.Put(shorten.Clip(safe.Text(p.text(l)), c.Width-c.X-terminal.Cells(place)-1), c.source)
	c.PadTo(c.Width-terminal.Cells(place)-1, c.plain)
	c.Put(place, c.faint)
}

// arrow returns a line's part of the arrow from a jump to its target.
func arrow(line, from, to int) string {
	switch {
	case to < 0 || line < min(from, to) || line > max(from, to):
		return "  "
	case line == to && to < from:
		return "┌>"
	case line == to:
		return "└>"
	case line == from && to < from:
		return "└─"
	case line == from:
		return "┌─"
	}
	return "│ "
}

func (p *codePage) hints() string {
	hints := "? help, q back, Tab next hot line, H hottest, Enter follow"
	if len(p.functions) > 1 {
		hints += ", > next function"
	}
	return hints + ", s source, / search"
}

func (p *codePage) help() string {
	help := `H            go to the hottest instruction
Tab          go to the next hottest; Shift-Tab goes back
Enter        follow a jump, or annotate the function that is called
/ n          search, and go to the next match
s            hide or show the source
o            show addresses or offsets
p            show shares of the function, or of the profile
`
	if !p.sharesOnly {
		help += "b            show shares of the event count, or of the samples\n"
		help += "t            show shares, samples or event counts\n"
	}
	if len(p.functions) > 1 {
		help += "> <          go to the next or the previous function\n"
	}
	return help
}
