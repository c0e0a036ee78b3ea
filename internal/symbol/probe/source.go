package probe

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// ErrNoDWARF is matched by the error for a file without debug information.
var ErrNoDWARF = errors.New("no DWARF")

// A FrameFinder returns the register, by DWARF's number, and the offset that give the CFA at an instruction.
type FrameFinder func(addr uint64) (register uint8, offset int64, ok bool)

// Source is what the DWARF of a program or a kernel says of its lines and variables.
type Source struct {
	// DebugPath is the file that has the DWARF.
	DebugPath string
	// Frames finds the variables that are on the stack. The caller sets it, since package pmu must not link the unwinder.
	Frames FrameFinder

	binary *program
	kernel bool
	text   uint64 // the kernel's address of _text

	data     *dwarf.Data
	sections map[string][]byte // those that package dwarf does not read for us
	units    []*unit           // in the order of their offsets
}

// A unit is a compilation unit. Its parts are read when they are first needed.
type unit struct {
	entry *dwarf.Entry
	files []string
	rows  []row
	root  *block
}

// A row of a line table starts a statement. One without a file ends a sequence of addresses.
type row struct {
	addr        uint64
	file        string
	line        int
	prologueEnd bool
}

// A block is a unit, a function, an inlined call or a pair of braces.
type block struct {
	entry     *dwarf.Entry
	ranges    [][2]uint64
	variables []*dwarf.Entry
	blocks    []*block
	declared  *declaration // of a function or call, once it has been asked for
}

// OpenSource reads the DWARF of a program, or of a kernel's vmlinux. The caller closes it.
func OpenSource(path string, kernel bool) (*Source, error) {
	binary, err := openProgram(path)
	if err != nil {
		return nil, err
	}
	s, err := elffile.Guarded(func() (*Source, error) { return readSource(binary) })
	if err == nil && kernel {
		err = s.findText()
	}
	if err != nil {
		return nil, errors.Join(err, binary.Close())
	}
	return s, nil
}

// Image returns the program, which stays open until Close.
func (s *Source) Image() *elffile.Image { return s.binary.Image }

// Close closes the program.
func (s *Source) Close() error { return s.binary.Close() }

func (s *Source) findText() error {
	text := s.binary.Section(".text")
	if text == nil || s.binary.Section("__param") == nil {
		return fmt.Errorf("%s is not a kernel", s.binary.Path)
	}
	s.kernel = true
	s.text = text.Addr
	if head := s.binary.Section(".head.text"); head != nil { // It comes first on arm64.
		s.text = min(s.text, head.Addr)
	}
	return nil
}

func readSource(binary *program) (*Source, error) {
	debug, closeDebug := debugFile(binary.Image)
	defer closeDebug()
	if !debug.HasDWARF() {
		return nil, fmt.Errorf("%s has %w. Build it with -g, or install its debug package", binary.Path, ErrNoDWARF)
	}
	s := &Source{DebugPath: debug.Path, binary: binary, sections: map[string][]byte{}}
	if err := s.readUnits(debug); err != nil {
		return nil, fmt.Errorf("cannot read the DWARF of %s: %w", binary.Path, err)
	}
	return s, nil
}

func (s *Source) readUnits(debug *elffile.Image) (err error) {
	if s.data, err = debug.DWARF(); err != nil {
		return err
	}
	for _, name := range []string{"info", "loc", "loclists", "addr"} {
		if s.sections[name], err = debug.SectionData(debug.DebugSection(name)); err != nil {
			return err
		}
	}
	for reader := s.data.Reader(); ; reader.SkipChildren() {
		e, err := reader.Next()
		if e == nil {
			return err
		}
		if e.Tag != 0 {
			s.units = append(s.units, &unit{entry: e})
		}
	}
}

// unitOf returns the unit that holds an entry.
func (s *Source) unitOf(e *dwarf.Entry) *unit {
	after := sort.Search(len(s.units), func(i int) bool { return s.units[i].entry.Offset > e.Offset })
	return s.units[max(0, after-1)]
}

// pathOf completes the name of a source file with the compiler's folder.
func (u *unit) pathOf(file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	folder, _ := u.entry.Val(dwarf.AttrCompDir).(string)
	name := path.Clean(file.Name)
	if path.IsAbs(name) || strings.HasPrefix(name, path.Clean(folder)+"/") {
		return name
	}
	return path.Join(folder, name)
}

// files returns the paths of a unit's source files, by DWARF's numbers.
func (s *Source) files(u *unit) []string {
	if u.files == nil {
		u.files = []string{}
		if reader, _ := s.data.LineReader(u.entry); reader != nil { // A damaged table names no files.
			for _, file := range reader.Files() {
				u.files = append(u.files, u.pathOf(file))
			}
		}
	}
	return u.files
}

// rows returns the statements of a unit, without those of code that the linker has left out.
func (s *Source) rows(u *unit) ([]row, error) {
	if u.rows != nil {
		return u.rows, nil
	}
	reader, err := s.data.LineReader(u.entry)
	if reader == nil {
		return nil, err
	}
	var rows []row
	var e dwarf.LineEntry
	var file *dwarf.LineFile
	name, starts, discarded := "", true, false
	for err = reader.Next(&e); err == nil; err = reader.Next(&e) {
		if starts {
			discarded = e.Address <= 1
		}
		if e.File != file {
			file = e.File
			name = u.pathOf(file)
		}
		starts = e.EndSequence
		if e.EndSequence {
			rows = append(rows, row{})
		} else if (e.IsStmt || e.PrologueEnd) && e.Line != 0 && !discarded {
			rows = append(rows, row{e.Address, name, e.Line, e.PrologueEnd})
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	u.rows = rows
	return rows, nil
}

// root returns the block of a whole unit. All functions are directly inside it, however the source nests them.
func (s *Source) root(u *unit) (*block, error) {
	if u.root != nil {
		return u.root, nil
	}
	reader := s.data.Reader()
	reader.Seek(u.entry.Offset)
	if _, err := reader.Next(); err != nil {
		return nil, err
	}
	root := &block{entry: u.entry}
	var open []*block // the block that takes the children, for each entry that the reader is inside
	if u.entry.Children {
		open = append(open, root)
	}
	for len(open) > 0 {
		e, err := reader.Next()
		if err != nil {
			return nil, err
		}
		if e == nil || e.Tag == 0 {
			open = open[:len(open)-1]
			continue
		}
		inner := open[len(open)-1]
		switch e.Tag {
		case dwarf.TagSubprogram:
			inner = root
			if len(e.Field) > 0 { // Clang leaves an inlined function's statics in one that says nothing.
				inner = s.addBlock(root, e)
			}
		case dwarf.TagInlinedSubroutine, dwarf.TagLexDwarfBlock:
			inner = s.addBlock(inner, e)
		case dwarf.TagVariable, dwarf.TagFormalParameter:
			if isVariable(e) {
				inner.variables = append(inner.variables, e)
			}
		case dwarf.TagNamespace, tagParameterPack:
		default: // The parameters of a function's type are no variables.
			inner = new(block)
		}
		if e.Children {
			open = append(open, inner)
		}
	}
	u.root = root
	return root, nil
}

func isVariable(e *dwarf.Entry) bool {
	return (e.Tag == dwarf.TagVariable || e.Tag == dwarf.TagFormalParameter) && e.Val(dwarf.AttrDeclaration) == nil
}

const tagParameterPack = 0x4108 // GCC's, around the parameters of a variadic template

func (s *Source) addBlock(outer *block, e *dwarf.Entry) *block {
	ranges, _ := s.data.Ranges(e) // without them no address is in it
	b := &block{entry: e, ranges: slices.DeleteFunc(ranges, func(r [2]uint64) bool { return r[0] <= 1 })}
	outer.blocks = append(outer.blocks, b)
	return b
}

// at returns the block, and then those inside it that hold an address, from the outside in.
func (b *block) at(addr uint64) (chain []*block) {
	for b != nil {
		chain = append(chain, b)
		inside := b.blocks
		b = nil
		for _, inner := range inside {
			for _, r := range inner.ranges {
				if r[0] <= addr && addr < r[1] {
					b = inner
				}
			}
		}
	}
	return chain
}

// functionAt returns the blocks at an address: the unit, the function, and its braces outside any inlined call.
func (s *Source) functionAt(addr uint64) ([]*block, error) {
	var chain []*block
	if e, err := s.data.Reader().SeekPC(addr); err == nil {
		root, err := s.root(s.unitOf(e))
		if err != nil {
			return nil, err
		}
		chain = root.at(addr)
	}
	if len(chain) < 2 {
		return nil, fmt.Errorf("the DWARF of %s does not describe the function at %#x", s.binary.Path, addr)
	}
	return upToCall(chain, 1), nil
}

// upToCall cuts a chain before the first inlined call that is inside the block with an index.
func upToCall(chain []*block, index int) []*block {
	for index++; index < len(chain) && chain[index].entry.Tag == dwarf.TagLexDwarfBlock; {
		index++
	}
	return chain[:index]
}

// A declaration is a function as its source has it.
type declaration struct {
	name, file string // Go gives no file for a function that is inlined somewhere
	line       int
}

func (s *Source) declarationOf(e *dwarf.Entry) (d declaration) {
	d.name, _ = inherited(s.data, e, dwarf.AttrName).(string)
	line, _ := inherited(s.data, e, dwarf.AttrDeclLine).(int64)
	d.line = max(0, int(line))
	if e = holder(s.data, e, dwarf.AttrDeclFile); e != nil {
		files := s.files(s.unitOf(e))
		if i, ok := e.Val(dwarf.AttrDeclFile).(int64); ok && uint64(i) < uint64(len(files)) {
			d.file = files[i]
		}
	}
	return d
}
