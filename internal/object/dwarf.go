package object

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"errors"
	"io"
	"path"
	"slices"
	"sort"
	"sync"
)

func (m *image) debugSection(name string) *elf.Section {
	return cmp.Or(m.Section(".debug_"+name), m.Section(".zdebug_"+name))
}

func (m *image) hasDWARF() bool {
	info := m.debugSection("info")
	return info != nil && info.Type != elf.SHT_NOBITS
}

// dwarf reads only the sections that lines need, and expands them side by side.
func (m *image) dwarf() (*dwarf.Data, error) {
	names := [...]string{"abbrev", "info", "line", "ranges", "str", "addr", "line_str", "str_offsets", "rnglists"}
	const sinceVersion5 = 5
	var sections [len(names)][]byte
	var errs [len(names)]error
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() {
			sections[i], errs[i] = guarded(func() ([]byte, error) { return m.data(m.debugSection(name)) })
		})
	}
	wg.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	data, err := dwarf.New(sections[0], nil, nil, sections[1], sections[2], nil, sections[3], sections[4])
	for i := sinceVersion5; i < len(names) && err == nil; i++ {
		err = data.AddSection(".debug_"+names[i], sections[i])
	}
	return data, err
}

// A span is a range of addresses that belongs to the unit or scope with an index.
type span struct {
	start, end uint64
	index      int
}

type spans []span

func (s spans) add(ranges [][2]uint64, index int) spans {
	for _, r := range ranges {
		// Linkers move the ranges of code that they discard to 0 or 1.
		if r[0] > 1 && r[0] < r[1] {
			s = append(s, span{r[0], r[1], index})
		}
	}
	return s
}

func (s spans) sort() {
	slices.SortFunc(s, func(a, b span) int { return cmp.Or(cmp.Compare(a.start, b.start), b.index-a.index) })
}

func (s spans) find(addr uint64) (int, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].start > addr }) - 1
	if i < 0 || addr >= s[i].end {
		return 0, false
	}
	return s[i].index, true
}

// debugInfo knows which compilation unit covers an address, and reads each on first use.
type debugInfo struct {
	data  *dwarf.Data
	units []unit
	spans spans
	names map[dwarf.Offset]string
}

type unit struct {
	entry     *dwarf.Entry // nil once read
	files     []*dwarf.LineFile
	dir       string
	rows      []row
	scopes    []scope
	functions spans // into scopes
}

// A row gives the line of the code from addr to the next row. Line 0 is no line.
type row struct {
	addr uint64
	file *dwarf.LineFile
	line int
	last bool // ends a sequence
}

// A scope is a function, or a call that was inlined into the scope around it.
type scope struct {
	offset     dwarf.Offset
	ranges     [][2]uint64
	file, line int64 // of the call
	end        int   // the index after the last scope inside it
	inlined    bool
}

func (m *image) dwarfLines() (lineSource, error) {
	data, err := m.dwarf()
	if err != nil {
		return nil, err
	}
	d := &debugInfo{data: data, names: map[dwarf.Offset]string{}}
	for r := data.Reader(); ; r.SkipChildren() {
		entry, err := r.Next()
		if err != nil {
			return nil, err
		}
		if entry == nil {
			d.spans.sort()
			return d.lines, nil
		}
		if entry.Tag == 0 {
			// debug/dwarf yields these without end for a unit that stops inside a number.
			return nil, errors.New("a compilation unit is damaged")
		}
		if ranges, err := data.Ranges(entry); err == nil && len(ranges) > 0 {
			d.spans = d.spans.add(ranges, len(d.units))
			d.units = append(d.units, unit{entry: entry})
		}
	}
}

func (d *debugInfo) lines(addr uint64) (lines []Line, err error) {
	i, ok := d.spans.find(addr)
	if !ok {
		return nil, nil
	}
	u := &d.units[i]
	if entry := u.entry; entry != nil {
		u.entry = nil
		u.dir, _ = entry.Val(dwarf.AttrCompDir).(string)
		err = errors.Join(u.readRows(d.data, entry), u.readScopes(d.data, entry))
	}
	i = sort.Search(len(u.rows), func(i int) bool { return u.rows[i].addr > addr }) - 1
	if i < 0 || u.rows[i].last || u.rows[i].line == 0 {
		return nil, err
	}
	lines = []Line{{File: u.path(u.rows[i].file), Line: u.rows[i].line}}
	for _, s := range slices.Backward(u.scopesAt(addr)) {
		lines[len(lines)-1].Function = d.name(s.offset)
		if s.inlined {
			call := Line{Line: int(s.line)}
			if s.file >= 0 && s.file < int64(len(u.files)) {
				call.File = u.path(u.files[s.file])
			}
			lines = append(lines, call)
		}
	}
	return lines, err
}

// path completes a file's name: debug/dwarf leaves out the compiler's folder in DWARF 5.
func (u *unit) path(file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	if path.IsAbs(u.dir) && !path.IsAbs(file.Name) {
		file.Name = path.Join(u.dir, file.Name)
	}
	return file.Name
}

func (u *unit) readRows(data *dwarf.Data, entry *dwarf.Entry) error {
	r, err := data.LineReader(entry)
	if r == nil {
		return err
	}
	var rows []row
	var line dwarf.LineEntry
	for first := 0; ; {
		if err := r.Next(&line); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if last := len(rows) - 1; last >= first && rows[last].addr == line.Address {
			rows = rows[:last] // it covers no code
		}
		rows = append(rows, row{line.Address, line.File, line.Line, line.EndSequence})
		if line.EndSequence {
			if rows[first].addr <= 1 || first == len(rows)-1 {
				rows = rows[:first] // discarded by the linker, or empty
			}
			first = len(rows)
		}
	}
	// One sequence may start where another ends.
	slices.SortStableFunc(rows, func(a, b row) int {
		if a.addr == b.addr && a.last != b.last {
			if a.last {
				return -1
			}
			return 1
		}
		return cmp.Compare(a.addr, b.addr)
	})
	u.rows, u.files = rows, r.Files()
	return nil
}

func (u *unit) readScopes(data *dwarf.Data, root *dwarf.Entry) error {
	defer func() { u.functions.sort() }()
	r := data.Reader()
	r.Seek(root.Offset)
	var open []int // for each entry whose children are being read, its scope or -1
	for {
		entry, err := r.Next()
		if entry == nil {
			return err
		}
		index := -1
		if entry.Tag == dwarf.TagSubprogram || entry.Tag == dwarf.TagInlinedSubroutine {
			index = u.addScope(data, entry)
		}
		if entry.Children {
			open = append(open, index)
		} else if last := len(open) - 1; entry.Tag == 0 && last >= 0 {
			if open[last] >= 0 {
				u.scopes[open[last]].end = len(u.scopes)
			}
			open = open[:last]
		}
		if len(open) == 0 {
			return nil
		}
	}
}

// addScope returns the index of the new scope, or -1 for an entry without code.
func (u *unit) addScope(data *dwarf.Data, entry *dwarf.Entry) int {
	ranges, err := data.Ranges(entry)
	if err != nil || len(ranges) == 0 {
		return -1
	}
	index := len(u.scopes)
	s := scope{offset: entry.Offset, ranges: ranges, end: index + 1, inlined: entry.Tag == dwarf.TagInlinedSubroutine}
	s.file, _ = entry.Val(dwarf.AttrCallFile).(int64)
	s.line, _ = entry.Val(dwarf.AttrCallLine).(int64)
	u.scopes = append(u.scopes, s)
	if !s.inlined {
		u.functions = u.functions.add(ranges, index)
	}
	return index
}

// scopesAt returns the function at addr, then the calls inlined there, outermost first.
func (u *unit) scopesAt(addr uint64) []*scope {
	i, ok := u.functions.find(addr)
	if !ok {
		return nil
	}
	chain := []*scope{&u.scopes[i]}
	for i++; i < chain[len(chain)-1].end; {
		s := &u.scopes[i]
		if s.inlined && slices.ContainsFunc(s.ranges, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] }) {
			chain = append(chain, s)
			i++
		} else {
			i = s.end
		}
	}
	return chain
}

// name returns a function's linker name, or else its plain one. Either may
// stand in a declaration that the entry refers to.
func (d *debugInfo) name(offset dwarf.Offset) string {
	const maxReferences, oldLinkageName = 8, dwarf.Attr(0x2007)
	name, ok := d.names[offset]
	if ok {
		return name
	}
	r := d.data.Reader()
	for at, n := offset, 0; n < maxReferences; n++ {
		r.Seek(at)
		entry, _ := r.Next()
		if entry == nil {
			break // the name stays unknown
		}
		if linkage, ok := cmp.Or(entry.AttrField(dwarf.AttrLinkageName), entry.AttrField(oldLinkageName), &dwarf.Field{}).Val.(string); ok {
			name = linkage
			break
		}
		if plain, ok := entry.Val(dwarf.AttrName).(string); ok && name == "" {
			name = plain
		}
		if at, ok = entry.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset); !ok {
			if at, ok = entry.Val(dwarf.AttrSpecification).(dwarf.Offset); !ok {
				break
			}
		}
	}
	d.names[offset] = name
	return name
}
