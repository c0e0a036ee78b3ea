package probe

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/text/spelling"
	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/record"
)

// Marker is a USDT probe: a place that a program's authors have marked for tracing.
type Marker struct {
	Provider, Name string
	// Types has the kernel's type for each argument, or [Unknown] if a probe cannot fetch it at every site.
	Types []string

	sites []markerSite // The compiler may have copied the marked code.
}

// Unknown is the type, and the value, of a marker's argument that cannot be fetched.
const Unknown = "unknown"

type markerSite struct {
	offset, semaphore uint64 // in the file
	operands          []operand
}

// An operand is an argument at one site.
type operand struct {
	place
	as string // "" if it cannot be fetched
}

func (m *Marker) String() string { return m.Provider + ":" + m.Name }

// Markers returns a program's markers, sorted by name.
func Markers(path string) ([]*Marker, error) {
	binary, err := elffile.Open(path, "")
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	markers, err := elffile.Guarded(func() ([]*Marker, error) { return readMarkers(binary) })
	if err != nil {
		return nil, fmt.Errorf("cannot read the USDT probes of %s: %w", path, err)
	}
	for _, m := range markers {
		m.Types = commonTypes(m.sites)
	}
	slices.SortFunc(markers, func(a, b *Marker) int { return strings.Compare(a.String(), b.String()) })
	return markers, nil
}

func readMarkers(binary *elffile.Image) (markers []*Marker, err error) {
	const markerNote = 3
	notes, err := binary.SectionData(binary.Section(".note.stapsdt"))
	if err != nil || len(notes) == 0 {
		return nil, err
	}
	if binary.Class != elf.ELFCLASS64 || registers(binary.Machine) == nil {
		return nil, fmt.Errorf("they are not supported for %v", binary.Machine)
	}
	reader := markerReader{binary: binary}
	byName := map[string]*Marker{}
	c := wire.New(notes, false)
	padded := func(n uint32) []byte { return c.Bytes((uint64(n) + 3) &^ 3) }
	for c.Len() > 0 && c.Err() == nil {
		ownerSize, size, kind := c.U32(), c.U32(), c.U32()
		owner, note := padded(ownerSize), padded(size)
		if kind != markerNote || string(owner) != "stapsdt\x00" {
			continue
		}
		m, err := reader.read(note)
		switch known := byName[m.String()]; {
		case err != nil:
			return nil, err
		case m.sites == nil:
		case known != nil:
			known.sites = append(known.sites, m.sites...)
		default:
			byName[m.String()] = m
			markers = append(markers, m)
		}
	}
	return markers, c.Err()
}

type markerReader struct {
	binary  *elffile.Image
	symbols []elf.Symbol // nil until an operand names one
}

// read returns the marker of one note. It has no site if the linker dropped its code.
func (r *markerReader) read(note []byte) (*Marker, error) {
	c := wire.New(note, false)
	addr, base, semaphore := c.U64(), c.U64(), c.U64()
	m := &Marker{Provider: string(c.Terminated()), Name: string(c.Terminated())}
	var moved uint64 // by prelinking, since the note was written
	if s := r.binary.Section(".stapsdt.base"); s != nil && base != 0 {
		moved = s.Addr - base
	}
	addr += moved
	offset, isCode := fileOffset(r.binary, addr, elf.PF_X)
	s := markerSite{offset: offset}
	for _, text := range strings.Fields(strings.ReplaceAll(string(c.Terminated()), ", ", ",")) {
		s.operands = append(s.operands, r.operand(text, offset-addr))
	}
	if c.Err() != nil || !isCode || addr == moved {
		return m, c.Err()
	}
	if semaphore != 0 {
		var inFile bool
		if s.semaphore, inFile = fileOffset(r.binary, semaphore+moved, elf.PF_W); !inFile {
			return m, fmt.Errorf("the semaphore of %v is not in the file's data", m)
		}
	}
	m.sites = []markerSite{s}
	return m, nil
}

// operand reads SIZE@OPERAND, in the assembler's syntax. Adding shift to an address gives what the kernel calls
// its offset in the file.
func (r *markerReader) operand(text string, shift uint64) operand {
	size, text, _ := strings.Cut(text, "@")
	as := map[string]string{"1": "u8", "2": "u16", "4": "u32", "8": "u64", "-1": "s8", "-2": "s16", "-4": "s32", "-8": "s64"}[size]
	var p place
	if n, err := strconv.ParseInt(strings.TrimLeft(text, "$#"), 0, 64); err == nil && (text[0] == '$' || r.binary.Machine == elf.EM_AARCH64) {
		p.direct = fmt.Sprintf(`\%d`, n)
	} else if r.binary.Machine == elf.EM_AARCH64 {
		p = arm64Operand(text)
	} else if sum, relative := strings.CutSuffix(text, "(%rip)"); !relative {
		p = amd64Operand(text)
	} else if addr, ok := r.address(sum); ok {
		p.direct = fmt.Sprintf("@+%#x", addr+shift)
	}
	if p.direct+p.base == "" {
		return operand{}
	}
	return operand{p, as}
}

// address adds up one symbol and any numbers, as in 8+stats.
func (r *markerReader) address(sum string) (addr uint64, ok bool) {
	if r.symbols == nil {
		static, _ := r.binary.Symbols() // A program may lack either table.
		dynamic, _ := r.binary.DynamicSymbols()
		r.symbols = append(static, dynamic...)
	}
	for term := range strings.SplitSeq(sum, "+") {
		if n, err := strconv.ParseInt(term, 0, 64); err == nil {
			addr += uint64(n)
			continue
		}
		var found uint64
		for _, s := range r.symbols {
			if s.Name == term && s.Section != elf.SHN_UNDEF {
				if found != 0 && found != s.Value { // static variables of several files
					return 0, false
				}
				found = s.Value
			}
		}
		if ok || found == 0 {
			return 0, false
		}
		addr += found
		ok = true
	}
	return addr, ok
}

// amd64Operand reads %eax or -8(%rbp).
func amd64Operand(text string) place {
	number, base, inMemory := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	if !inMemory {
		return place{direct: amd64Register(text)}
	}
	offset, err := strconv.ParseInt(cmp.Or(number, "0"), 0, 64)
	if err != nil {
		return place{}
	}
	return place{base: amd64Register(base), offset: offset}
}

// amd64Register returns the kernel's name for a register or its low part, or else "".
func amd64Register(text string) string {
	for _, name := range registers(elf.EM_X86_64) {
		core := name[1:]
		spellings := []string{name, "%r" + core, "%e" + core, "%" + strings.TrimSuffix(core, "x") + "l"}
		if core[0] == 'r' {
			spellings = []string{name, name + "d", name + "w", name + "b"}
		}
		if slices.Contains(spellings, text) {
			return name
		}
	}
	return ""
}

// arm64Operand reads x0 or [sp,16].
func arm64Operand(text string) place {
	register := func(text string) string {
		if name := "%" + strings.Replace(text, "w", "x", 1); slices.Contains(registers(elf.EM_AARCH64), name) {
			return name
		}
		return ""
	}
	inner, inMemory := strings.CutPrefix(strings.TrimSuffix(text, "]"), "[")
	if !inMemory {
		return place{direct: register(text)}
	}
	base, number, _ := strings.Cut(inner, ",")
	offset, err := strconv.ParseInt(cmp.Or(strings.TrimPrefix(number, "#"), "0"), 0, 64)
	if err != nil {
		return place{}
	}
	return place{base: register(base), offset: offset}
}

// commonTypes gives each argument one type for all sites, as one event needs. A constant takes that of the others.
func commonTypes(sites []markerSite) []string {
	types := make([]string, len(sites[0].operands))
	for i := range types {
		var variable, constant string
		for _, s := range sites {
			switch {
			case i >= len(s.operands) || s.operands[i].as == "":
				types[i] = Unknown
			case strings.HasPrefix(s.operands[i].direct, `\`):
				constant = s.operands[i].as
			case variable != "" && variable[1:] != s.operands[i].as[1:]:
				types[i] = Unknown
			default:
				variable = s.operands[i].as
			}
		}
		types[i] = cmp.Or(types[i], variable, constant)
	}
	return types
}

// FindMarker returns a program's marker. A dash in its name may stand for two underscores, as it does in DTrace.
func FindMarker(path, provider, name string) (*Marker, error) {
	markers, err := Markers(path)
	if err != nil {
		return nil, err
	}
	wanted := provider + ":" + strings.ReplaceAll(name, "-", "__")
	var names []string
	for _, m := range markers {
		names = append(names, m.String())
	}
	i := slices.Index(names, wanted)
	if i < 0 {
		i = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })
	}
	if i >= 0 {
		return markers[i], nil
	}
	advice := "To see its probes: sideband list usdt:" + path
	if near := spelling.Nearest(wanted, names); near != "" {
		advice = "Did you mean " + near + "?"
	}
	return nil, fmt.Errorf("%s has no USDT probe %s\n%s", path, wanted, advice)
}

// Resolve returns one probe for all the marker's sites. Without arguments it fetches all of the marker's.
func (m *Marker) Resolve(path string, arguments []string) (record.Probe, error) {
	r := Request{Arguments: arguments}
	for i, as := range m.Types {
		name := fmt.Sprint("arg", i+1)
		if len(arguments) == 0 && as == Unknown {
			r.Arguments = append(r.Arguments, name+`=\"`+Unknown+`":string`)
		} else if len(arguments) == 0 {
			r.Arguments = append(r.Arguments, "$"+name)
		}
	}
	var next *record.Probe
	for _, s := range slices.Backward(m.sites) {
		args, err := r.translate(markerScope{s.operands, m.Types})
		if err != nil {
			return record.Probe{}, err
		}
		next = &record.Probe{Path: path, Symbol: m.String(), Offset: s.offset, Semaphore: s.semaphore, Args: args, Next: next}
	}
	return *next, nil
}

type markerScope struct {
	operands []operand
	types    []string
}

func (s markerScope) nth(n int) (place, string, error) {
	switch {
	case n > len(s.types):
		return place{}, "", fmt.Errorf("the probe has only %d", len(s.types))
	case s.types[n-1] == Unknown:
		return place{}, "", errors.New("the compiler has put it where a probe cannot read it")
	}
	return s.operands[n-1].place, s.types[n-1], nil
}

// named takes arg1 for $arg1.
func (s markerScope) named(name string) (v value, err error) {
	n, err := strconv.Atoi(strings.TrimPrefix(name, "arg"))
	if err != nil || n < 1 {
		return v, errors.New("the arguments of a USDT probe are arg1, arg2 and so on")
	}
	p, as, err := s.nth(n)
	if err != nil {
		return v, err
	}
	bits, _ := strconv.ParseInt(as[1:], 10, 64)
	v = value{valueType{kind: unsigned, size: bits / 8, maybePointer: bits == 64}, p}
	if as[0] == 's' {
		v.kind = signed
	}
	return v, nil
}

// SearchMarker looks for a marker in some programs, and in the system's libraries that they name.
// It returns nil if none has it.
func SearchMarker(programs []string, provider, name string) (path string, m *Marker) {
	for _, program := range programs {
		for _, file := range append([]string{program}, librariesOf(program)...) {
			if path, err := FindFile(file); err == nil {
				if m, err := FindMarker(path, provider, name); err == nil {
					return path, m
				}
			}
		}
	}
	return "", nil
}

func librariesOf(program string) []string {
	path, _ := FindFile(program) // Opening tells of a failure.
	binary, err := elffile.Open(path, "")
	if err != nil {
		return nil
	}
	defer binary.Close()
	libraries, _ := elffile.Guarded(binary.ImportedLibraries) // A static program has none.
	return libraries
}
