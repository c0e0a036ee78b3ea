package probe

import (
	"cmp"
	"debug/dwarf"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/record"
)

// maxSites bounds the places of one probe. A line of a much used inline function has thousands.
const maxSites = 1024

// Point is a place in the source.
type Point struct {
	// Name is a function or, if none is called that, the end of a source file's path.
	Name string
	// File, if set, is the end of the path of the file that has the function.
	File string
	// Line counts from 0 at the function's first line, or from 1 in a file.
	Line int

	Offset uint64 // from the function's entry, if Line is 0
	Return bool
}

// A target is the function or file that a point names. A file has no name, and starts at line 0.
type target struct {
	declaration
	entries []uint64 // of the function's copies; none if it is inlined everywhere
}

// A stop is a site, and the blocks whose variables are visible there.
type stop struct {
	site
	chain []*block
	owner string // the function, if the point names a file
}

// A statement is where some code of a line starts.
type statement struct {
	addr  uint64
	line  int
	chain []*block
	owner declaration // the function whose source has the line, if that is known
}

func hasPathSuffix(file, suffix string) bool {
	return strings.HasSuffix("/"+file, "/"+strings.TrimPrefix(path.Clean(suffix), "/"))
}

func (s *Source) target(p Point) (target, error) {
	if p.File != "" {
		return s.search(p, fmt.Errorf("%s has no function %q in a file %s", s.binary.Path, p.Name, p.File))
	}
	_, addr, err := find(s.binary, p.Name)
	if _, unknown := errors.AsType[*UnknownError](err); unknown && strings.Contains(p.Name, ".") {
		return s.sourceFile(p.Name)
	} else if unknown {
		return s.search(p, err)
	} else if err != nil {
		return target{}, err
	}
	chain, err := s.functionAt(addr)
	if err != nil {
		return target{}, err
	}
	t := target{s.declarationOf(chain[1].entry), []uint64{addr}}
	if t.file == "" {
		rows, _ := s.rows(s.unitOf(chain[0].entry)) // Damage shows when the lines are read.
		for _, r := range rows {
			if r.addr == addr {
				t.file = r.file
			}
		}
	}
	return t, nil
}

// search finds a function by its name in DWARF, which also has those that are inlined everywhere.
func (s *Source) search(p Point, notFound error) (t target, err error) {
	for reader := s.data.Reader(); ; {
		e, err := reader.Next()
		switch {
		case err != nil:
			return t, err
		case e == nil && t.name == "":
			return t, notFound
		case e == nil:
			return t, nil
		case e.Tag == dwarf.TagCompileUnit || e.Tag == dwarf.TagNamespace:
			continue
		}
		reader.SkipChildren()
		if e.Tag != dwarf.TagSubprogram || e.Val(dwarf.AttrDeclaration) != nil || inherited(s.data, e, dwarf.AttrName) != p.Name {
			continue
		}
		d := s.declarationOf(e)
		if p.File != "" && !hasPathSuffix(d.file, p.File) {
			continue
		}
		if t.name != "" && d != t.declaration {
			return t, fmt.Errorf("%q names several functions, such as those at %s:%d and %s:%d\nGive FUNCTION@FILE, or FILE:LINE",
				p.Name, t.file, t.line, d.file, d.line)
		}
		t.declaration = d
		// GCC's f.part.0 is the rest of a call that began elsewhere.
		ranges := s.addBlock(new(block), e).ranges
		if len(ranges) > 0 && !strings.Contains(s.binary.at(ranges[0][0], p.Name).Name, ".part.") {
			t.entries = append(t.entries, ranges[0][0])
		}
	}
}

func (s *Source) sourceFile(name string) (t target, err error) {
	for _, u := range s.units {
		for _, file := range s.files(u) {
			if !hasPathSuffix(file, name) {
				continue
			}
			if t.file != "" && t.file != file {
				return t, fmt.Errorf("%q names several files, such as %s and %s\nGive more of its path", name, t.file, file)
			}
			t.file = file
		}
	}
	if t.file == "" {
		return t, fmt.Errorf("%s has no function or source file %q", s.binary.Path, name)
	}
	return t, nil
}

// statements returns the places of a target's lines.
func (s *Source) statements(t target) (all []statement, err error) {
	last := 0 // of the target's lines
	for _, u := range s.units {
		if !slices.Contains(s.files(u), t.file) {
			continue
		}
		found, err := s.statementsIn(u, t.file)
		if err != nil {
			return nil, err
		}
		for _, at := range found {
			isOwn := t.name == "" || at.owner.name == t.name && at.owner.line == t.line
			if isOwn {
				last = max(last, at.line)
			}
			if isOwn || at.owner.name == "" && at.line >= t.line {
				all = append(all, at)
			}
		}
	}
	return slices.DeleteFunc(all, func(at statement) bool { return at.line > last }), nil
}

// statementsIn returns the places of a file's lines in one unit. Rows of one line that follow each other are one
// place, also with an inlined call between them, so that a probe fires once each time the line is reached.
func (s *Source) statementsIn(u *unit, file string) (all []statement, err error) {
	rows, err := s.rows(u)
	if !slices.ContainsFunc(rows, func(r row) bool { return r.file == file }) {
		return nil, err
	}
	root, err := s.root(u)
	if err != nil {
		return nil, err
	}
	lastLines := map[*block]int{} // by the function or inlined call
	placed := map[[2]int]bool{}   // by the offset of its entry, and the line
	for i, r := range appendCalls(slices.Clip(rows), root, s.files(u)) {
		if r.file == "" {
			clear(lastLines)
		}
		if r.file != file || !s.isLoaded(r.addr) {
			continue
		}
		chain, d := s.owner(root.at(r.addr), r)
		owner := chain[len(chain)-1]
		for j := len(chain) - 1; owner.entry.Tag == dwarf.TagLexDwarfBlock; j-- {
			owner = chain[j]
		}
		key := [2]int{int(owner.entry.Offset), r.line}
		repeats := lastLines[owner] == r.line || i >= len(rows) && placed[key]
		lastLines[owner], placed[key] = r.line, true
		// A function's first line is also given to code that is not its entry, such as Go's growing of the stack.
		stray := owner.entry.Tag == dwarf.TagSubprogram && r.line == d.line && r.addr != owner.ranges[0][0]
		if !repeats && !stray {
			all = append(all, statement{r.addr, r.line, chain, d})
		}
	}
	return all, nil
}

// appendCalls adds a row for each inlined call in a block. A line that is only such a call may have no other.
func appendCalls(rows []row, b *block, files []string) []row {
	for pending := []*block{b}; len(pending) > 0; pending = pending[1:] {
		b := pending[0]
		pending = append(pending, b.blocks...)
		file, isCall := b.entry.Val(dwarf.AttrCallFile).(int64)
		line, _ := b.entry.Val(dwarf.AttrCallLine).(int64)
		if isCall && line > 0 && len(b.ranges) > 0 && uint64(file) < uint64(len(files)) {
			rows = append(rows, row{addr: b.ranges[0][0], file: files[file], line: int(line)})
		}
	}
	return rows
}

// isLoaded leaves out the code that a kernel frees after it has booted.
func (s *Source) isLoaded(addr uint64) bool {
	text := s.binary.Section(".text")
	return !s.kernel || addr-text.Addr < text.Size
}

// owner returns the function whose source has a row's line, and the chain as that function sees it. It need not be
// the innermost: a call's line and the callee's first often share an address. If the compiler has left an
// inlined call no code of its own, its lines have no owner, and only the unit is in their chain.
func (s *Source) owner(chain []*block, r row) (visible []*block, best declaration) {
	visible = chain[:1]
	for i, b := range chain {
		if i == 0 || b.entry.Tag == dwarf.TagLexDwarfBlock {
			continue
		}
		if b.declared == nil {
			b.declared = new(s.declarationOf(b.entry))
		}
		if d := *b.declared; cmp.Or(d.file, r.file) == r.file && best.line <= d.line && d.line <= r.line {
			visible, best = upToCall(chain, i), d
		}
	}
	return visible, best
}

// Listing is the lines of a function or file that can be probed.
type Listing struct {
	Function, File string // there is no function for a whole file
	Base           int    // the line of the file that the numbers count from
	Lines          []int  // in order
}

// Lines returns the lines that can be probed in the function or file of a point.
func (s *Source) Lines(p Point) (Listing, error) {
	return elffile.Guarded(func() (Listing, error) {
		t, err := s.target(p)
		if err != nil {
			return Listing{}, err
		}
		statements, err := s.statements(t)
		return Listing{t.name, t.file, t.line, t.numbers(statements)}, err
	})
}

func (t target) numbers(statements []statement) (lines []int) {
	if t.entries != nil {
		lines = append(lines, 0)
	}
	for _, at := range statements {
		lines = append(lines, at.line-t.line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// stops returns the places of a point.
func (s *Source) stops(p Point) (stops []stop, err error) {
	t, err := s.target(p)
	if err != nil {
		return nil, err
	}
	var places []statement
	if p.Line == 0 && t.entries != nil {
		for _, addr := range t.entries {
			places = append(places, statement{addr: addr})
		}
	} else if p.Return || p.Offset != 0 {
		return nil, errors.New("only a function that is not inlined everywhere can have an offset or %return")
	} else if places, err = s.line(t, p.Line); err != nil {
		return nil, err
	}
	seen := map[uint64]bool{}
	for _, place := range places {
		at, err := locateFrom(s.binary, s.binary.at(place.addr, p.Name), place.addr,
			record.Probe{Path: s.binary.Path, Symbol: p.Name, Offset: p.Offset, Return: p.Return})
		if err == nil && place.chain == nil {
			place.chain, err = s.functionAt(place.addr + p.Offset)
		}
		if err != nil {
			return nil, err
		}
		owner := ""
		if t.name == "" {
			owner = cmp.Or(place.owner.name, at.function.Name)
		}
		if !seen[at.addr] {
			seen[at.addr] = true
			stops = append(stops, stop{at, place.chain, owner})
		}
	}
	return stops, nil
}

// line returns the places of one line.
func (s *Source) line(t target, line int) (places []statement, err error) {
	statements, err := s.statements(t)
	for _, at := range statements {
		if at.line-t.line == line {
			places = append(places, at)
		}
	}
	switch lines := t.numbers(statements); {
	case err != nil:
		return nil, err
	case len(places) > maxSites:
		return nil, fmt.Errorf("the line is at %d places, and a probe may have %d", len(places), maxSites)
	case places == nil:
		i, _ := slices.BinarySearch(lines, line)
		return nil, fmt.Errorf("no statement starts at line %d of %s. The nearest that can be probed: %v",
			line, cmp.Or(t.name, t.file), lines[max(0, i-1):min(i+1, len(lines))])
	}
	return places, nil
}

// Resolve returns a probe at each place of a point, with arguments as in a [Request].
// For a point in a file, it also returns the function that has the line.
func (s *Source) Resolve(p Point, arguments []string) (first record.Probe, function string, err error) {
	stops, err := elffile.Guarded(func() ([]stop, error) { return s.stops(p) })
	var next *record.Probe
	for i := len(stops) - 1; i >= 0; i-- {
		at := stops[i]
		first = record.Probe{Path: s.binary.Path, Symbol: p.Name, Offset: at.offset, Return: p.Return, Next: next}
		if s.kernel {
			first.Path = ""
			first.Symbol, first.Offset = s.kernelPlace(at.site)
		} else if err := checkInstruction(s.binary, at.site); err != nil {
			return first, "", err
		}
		r := Request{Probe: first, Arguments: arguments, Positional: true}
		if first.Args, err = r.translate(&functionScope{binary: s.binary, stop: at, source: s}); err != nil {
			return first, "", fmt.Errorf("at %s: %w", at.name(), err)
		}
		function = at.owner
		next = new(first)
	}
	return first, function, err
}

// kernelPlace counts from the start of the kernel if a function's name is not its alone.
func (s *Source) kernelPlace(at site) (symbol string, offset uint64) {
	isNamesake := func(f elffile.Symbol) bool { return f.Name == at.function.Name && f.Start != at.function.Start }
	if slices.ContainsFunc(s.binary.functions, isNamesake) {
		return "_text", at.addr - s.text
	}
	return at.function.Name, at.addr - at.function.Start
}
