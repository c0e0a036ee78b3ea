package probe

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// A functionScope finds the parameters of a program's function in its DWARF.
type functionScope struct {
	binary *program
	site   site

	described *described // nil until a name is asked for
}

// described is what DWARF says of a function.
type described struct {
	locations
	parameters []parameter
	entries    []*dwarf.Entry // for each parameter
	result     valueType
	altered    bool // the compiler has changed how it is called
}

func (s *functionScope) nth(n int) (place, string, error) {
	switch {
	case !s.site.entry:
		return place{}, "", errNotAtEntry
	case s.site.isGo && strings.HasSuffix(s.site.function.Name, ".abi0"):
		return place{}, "", errors.New("assembly in Go takes its arguments on the stack. Use $stackN")
	}
	p, err := nthArgument(s.binary.Machine, s.site.isGo, n)
	return p, "", err
}

func (s *functionScope) named(name string) (value, error) {
	if s.described == nil {
		var err error
		if s.described, err = s.describe(); err != nil {
			return value{}, err
		}
	}
	d := s.described
	i := slices.IndexFunc(d.parameters, func(p parameter) bool { return p.name == name })
	if i < 0 {
		return value{}, unknownParameter(name, d.parameters)
	}
	v := value{valueType: d.parameters[i].valueType}
	if v.kind == floating {
		return v, nil // Its type refuses it, with the reason.
	}
	var err error
	v.place, err = d.find(d.entries[i])
	// A compiler's copy of a function, such as f.isra.0, has a convention of its own.
	isCopy := strings.Contains(strings.ReplaceAll(s.site.function.Name, "..", ""), ".")
	if errors.Is(err, errAfterPrologue) && s.site.entry && !s.site.isGo && !isCopy && !d.altered {
		v.place, err = byConvention(s.binary.Machine, d.parameters, i, d.result)
	}
	return v, err
}

// describe reads the function's entry and those of its parameters.
func (s *functionScope) describe() (*described, error) {
	debug, closeDebug := debugFile(s.binary.Image)
	defer closeDebug()
	if !debug.HasDWARF() {
		return nil, fmt.Errorf("%s has no DWARF to find a name in. Build it with -g, or use $argN", s.binary.Path)
	}
	data, err := debug.DWARF()
	if err != nil {
		return nil, fmt.Errorf("cannot read the DWARF of %s: %w", s.binary.Path, err)
	}
	reader := data.Reader()
	unit, function := findFunction(data, reader, s.site.function.Start)
	if function == nil {
		return nil, fmt.Errorf("the DWARF of %s does not describe %s. Use $argN", s.binary.Path, s.site.function.Name)
	}
	const notToBeCalled int64 = 3
	d := &described{result: typeOf(data, function), altered: inherited(data, function, dwarf.AttrCalling) == notToBeCalled}
	if d.locations, err = newLocations(debug, unit, function, s.site); err != nil {
		return nil, err
	}
	for function.Children {
		e, err := reader.Next()
		if err != nil || e == nil || e.Tag == 0 {
			return d, err
		}
		reader.SkipChildren()
		isResult, _ := inherited(data, e, dwarf.AttrVarParam).(bool) // as Go marks them
		if e.Tag == dwarf.TagFormalParameter && !isResult {
			name, _ := inherited(data, e, dwarf.AttrName).(string)
			d.parameters = append(d.parameters, parameter{typeOf(data, e), name})
			d.entries = append(d.entries, e)
		}
	}
	return d, nil
}

// debugFile returns the file that has a binary's debug information, which may be the binary.
func debugFile(binary *elffile.Image) (debug *elffile.Image, closeAll func()) {
	var opened []*elffile.Image
	open := func(path, id string) (*elffile.Image, error) {
		m, err := elffile.Open(path, id)
		if err == nil {
			opened = append(opened, m)
		}
		return m, err
	}
	closeAll = func() {
		for _, m := range opened {
			_ = m.Close() // it was only read
		}
	}
	return elffile.Places{Cache: elffile.DefaultCache("")}.FindDebug(binary, binary.Path, open), closeAll
}

// findFunction leaves the reader at the children of the function that holds addr. It returns nil if there is none.
func findFunction(data *dwarf.Data, reader *dwarf.Reader, addr uint64) (unit, function *dwarf.Entry) {
	unit, err := reader.SeekPC(addr)
	for err == nil {
		var e *dwarf.Entry
		if e, err = reader.Next(); e == nil || e.Tag == dwarf.TagCompileUnit {
			break
		}
		if e.Tag == dwarf.TagSubprogram {
			ranges, _ := data.Ranges(e) // without them it is not the one
			if slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] }) {
				return unit, e
			}
		}
	}
	return nil, nil
}

func entryAt(data *dwarf.Data, reference any) *dwarf.Entry {
	offset, ok := reference.(dwarf.Offset)
	if !ok {
		return nil
	}
	reader := data.Reader()
	reader.Seek(offset)
	e, _ := reader.Next() // a damaged one is as good as none
	return e
}

// longestChain bounds the references that are followed in a row, which a damaged file may make circular.
const longestChain = 32

// inherited returns an attribute of an entry, or of the declaration that it is an instance of.
func inherited(data *dwarf.Data, e *dwarf.Entry, attr dwarf.Attr) any {
	for i := 0; e != nil && i < longestChain; i++ {
		if v := e.Val(attr); v != nil {
			return v
		}
		origin := e.Val(dwarf.AttrAbstractOrigin)
		if origin == nil {
			origin = e.Val(dwarf.AttrSpecification)
		}
		e = entryAt(data, origin)
	}
	return nil
}

// typeOf returns the type of an entry. It does not use [dwarf.Data.Type], which fails on a C++ reference or a
// Rust enum anywhere among the types that one leads to.
func typeOf(data *dwarf.Data, e *dwarf.Entry) valueType {
	for range longestChain {
		if e = entryAt(data, inherited(data, e, dwarf.AttrType)); e == nil {
			break
		}
		size, _ := e.Val(dwarf.AttrByteSize).(int64)
		switch e.Tag {
		case dwarf.TagTypedef, dwarf.TagConstType, dwarf.TagVolatileType, dwarf.TagRestrictType, dwarf.TagAtomicType:
		case dwarf.TagBaseType, dwarf.TagEnumerationType:
			if e.Val(dwarf.AttrType) == nil {
				return valueType{kind: kindOfEncoding(e.Val(dwarf.AttrEncoding)), size: size}
			}
		case dwarf.TagPointerType, dwarf.TagReferenceType, dwarf.TagRvalueReferenceType:
			return valueType{kind: pointer, size: 8, target: func() valueType { return typeOf(data, e) }}
		case dwarf.TagArrayType:
			return valueType{kind: array, size: size}
		case dwarf.TagStructType, dwarf.TagClassType, dwarf.TagUnionType:
			name, _ := e.Val(dwarf.AttrName).(string)
			member := func(name string) (field, bool) { return memberOf(data, e, name, 0) }
			return valueType{kind: composite, size: size, counted: name == "string" || name == "&str", member: member}
		default:
			return valueType{}
		}
	}
	return valueType{}
}

func kindOfEncoding(attribute any) kind {
	const boolean, float, signedInt, signedChar, unsignedInt, unsignedChar, utf = 2, 4, 5, 6, 7, 8, 16
	switch encoding, _ := attribute.(int64); encoding {
	case float:
		return floating
	case signedInt, signedChar:
		return signed
	case boolean, unsignedInt, unsignedChar, utf:
		return unsigned
	}
	return opaque
}

// memberOf looks among a composite's members, and inside its base classes and the members that have no name.
func memberOf(data *dwarf.Data, parent *dwarf.Entry, name string, depth int) (field, bool) {
	reader := data.Reader()
	reader.Seek(parent.Offset)
	if _, err := reader.Next(); err != nil || !parent.Children || depth > longestChain {
		return field{}, false
	}
	for {
		e, err := reader.Next()
		if err != nil || e == nil || e.Tag == 0 {
			return field{}, false
		}
		reader.SkipChildren()
		location := e.Val(dwarf.AttrDataMemberLoc)
		offset, fixed := location.(int64)
		plain := (fixed || location == nil) && e.Val(dwarf.AttrBitSize) == nil && e.Val(dwarf.AttrDeclaration) == nil
		switch own := e.Val(dwarf.AttrName); {
		case e.Tag != dwarf.TagMember && e.Tag != dwarf.TagInheritance:
		case own == name && plain:
			return field{typeOf(data, e), offset}, true
		case own == name:
			return field{}, true
		case own == nil && plain:
			if inner := entryAt(data, e.Val(dwarf.AttrType)); inner != nil {
				if f, found := memberOf(data, inner, name, depth+1); found {
					f.offset += offset
					return f, true
				}
			}
		}
	}
}
