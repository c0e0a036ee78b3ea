package debuginfo

import (
	"path"
	"sort"

	"github.com/sideband-perf/sideband/internal/wire"
)

// lineInfo is a unit's line table.
type lineInfo struct {
	folders, files []sourceFile
	rows           []row
	sequences      [][2]int // parts of rows, each in the order of addresses
	bySequence     spans
}

type sourceFile struct {
	name   value
	folder uint64
	path   string // once it has been asked for
}

// A row gives the line of the code from addr to the next row. Line 0 is no line.
type row struct {
	addr       uint64
	file, line uint32
}

// lineProgram is the header of a line table's program.
type lineProgram struct {
	quantum, lineRange, firstSpecial uint8
	lineBase                         int8
	operands                         []byte // their number, for each standard opcode
}

func (u *unit) readLines() error {
	if u.root[lineTable].form == 0 {
		return nil
	}
	enc := u.encoding
	c, offsetSize := u.table(u.line, u.root[lineTable].number)
	enc.version = c.U16()
	enc.offsetSize = offsetSize
	if enc.version >= 5 {
		c.Bytes(2) // the sizes of an address and a segment
	}
	header := wire.New(c.Bytes(c.Uint(offsetSize)), u.bigEndian)
	p := lineProgram{quantum: header.U8()}
	if enc.version >= 4 {
		header.U8() // operations in an instruction
	}
	header.U8() // whether a row starts a statement by default
	p.lineBase = int8(header.U8())
	p.lineRange = header.U8()
	p.firstSpecial = header.U8()
	p.operands = header.Bytes(uint64(p.firstSpecial) - 1)
	if enc.version >= 5 {
		u.folders, u.files = readFiles(&header, enc), readFiles(&header, enc)
	} else {
		u.folders, u.files = readOldFiles(&header, false), readOldFiles(&header, true)
	}
	if header.Err() != nil || p.lineRange == 0 {
		return errDamaged
	}
	u.run(&c, &p)
	u.bySequence.sort()
	if c.Err() != nil {
		return errDamaged
	}
	return nil
}

func readFiles(c *wire.Cursor, enc encoding) []sourceFile {
	const isPath, isFolder = 1, 2
	columns := make([][2]uint64, c.U8())
	for i := range columns {
		columns[i] = [2]uint64{c.ULEB(), c.ULEB()}
	}
	var files []sourceFile
	for range c.Count(c.ULEB(), len(columns)) {
		var f sourceFile
		for _, column := range columns {
			switch v := enc.read(c, form(column[1])); column[0] {
			case isPath:
				f.name = v
			case isFolder:
				f.folder = v.number
			}
		}
		files = append(files, f)
	}
	return files
}

// readOldFiles reads a list of files or folders as DWARF 2 to 4 write it. Its indexes start at 1.
func readOldFiles(c *wire.Cursor, hasFolders bool) []sourceFile {
	files := []sourceFile{{}}
	for name := c.Terminated(); len(name) > 0; name = c.Terminated() {
		f := sourceFile{name: value{form: formString, bytes: name}}
		if hasFolders {
			f.folder = c.ULEB()
			c.ULEB() // the time of modification
			c.ULEB() // the size
		}
		files = append(files, f)
	}
	return files
}

// The standard opcodes of a line program that change a row.
const (
	extended     = 0
	emit         = 1
	advance      = 2
	advanceLine  = 3
	setFile      = 4
	advanceFar   = 8
	advanceFixed = 9
)

// The extended opcodes that do.
const (
	endSequence = 1
	setAddress  = 2
)

// run executes a line program, and keeps the rows that it makes.
func (t *lineInfo) run(c *wire.Cursor, p *lineProgram) {
	r := row{file: 1, line: 1}
	first := 0
	quantum := uint64(p.quantum)
	add := func() {
		if last := len(t.rows) - 1; last >= first && t.rows[last].addr == r.addr {
			t.rows[last] = r // the earlier one covers no code
		} else {
			t.rows = append(t.rows, r)
		}
	}
	for c.Len() > 0 {
		switch op := c.U8(); {
		case op >= p.firstSpecial:
			r.addr += uint64((op-p.firstSpecial)/p.lineRange) * quantum
			r.line += uint32(int(p.lineBase) + int((op-p.firstSpecial)%p.lineRange))
			add()
		case op == emit:
			add()
		case op == advance:
			r.addr += c.ULEB() * quantum
		case op == advanceLine:
			r.line += uint32(c.SLEB())
		case op == setFile:
			r.file = uint32(c.ULEB())
		case op == advanceFar:
			r.addr += uint64((255-p.firstSpecial)/p.lineRange) * quantum
		case op == advanceFixed:
			r.addr += uint64(c.U16())
		case op != extended:
			for range p.operands[op-1] {
				c.ULEB()
			}
		default:
			size := c.ULEB()
			switch kind := c.U8(); {
			case kind == setAddress && size-1 <= 8:
				r.addr = c.Uint(int(size - 1))
			case kind == endSequence:
				if first < len(t.rows) {
					t.bySequence = t.bySequence.add(t.rows[first].addr, r.addr, uint64(len(t.sequences)))
					t.sequences = append(t.sequences, [2]int{first, len(t.rows)})
				}
				r = row{file: 1, line: 1}
				first = len(t.rows)
			default:
				c.Bytes(size - 1)
			}
		}
	}
}

func (u *unit) lineAt(addr uint64) (file string, line int) {
	sequence, ok := u.bySequence.find(addr)
	if !ok {
		return "", 0
	}
	rows := u.rows[u.sequences[sequence][0]:u.sequences[sequence][1]]
	i := sort.Search(len(rows), func(i int) bool { return rows[i].addr > addr }) - 1
	if i < 0 || rows[i].line == 0 {
		return "", 0
	}
	return u.path(uint64(rows[i].file)), int(rows[i].line)
}

// path returns a file's name, completed by its folder and the compiler's.
func (u *unit) path(index uint64) string {
	if index >= uint64(len(u.files)) {
		return ""
	}
	f := &u.files[index]
	if f.path == "" {
		f.path = u.text(f.name)
		if f.path != "" && !path.IsAbs(f.path) && f.folder != 0 && f.folder < uint64(len(u.folders)) {
			f.path = path.Join(u.text(u.folders[f.folder].name), f.path)
		}
		if f.path != "" && !path.IsAbs(f.path) {
			f.path = path.Join(u.text(u.root[folder]), f.path)
		}
	}
	return f.path
}
