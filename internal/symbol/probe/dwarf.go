package probe

import (
	"debug/dwarf"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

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

// holder returns the entry if it has an attribute, or else the declaration that it is an instance of, or nil.
func holder(data *dwarf.Data, e *dwarf.Entry, attr dwarf.Attr) *dwarf.Entry {
	for i := 0; e != nil && i < longestChain; i++ {
		if e.Val(attr) != nil {
			return e
		}
		origin := e.Val(dwarf.AttrAbstractOrigin)
		if origin == nil {
			origin = e.Val(dwarf.AttrSpecification)
		}
		e = entryAt(data, origin)
	}
	return nil
}

// inherited returns an attribute of an entry, or of the declaration that it is an instance of.
func inherited(data *dwarf.Data, e *dwarf.Entry, attr dwarf.Attr) any {
	if e = holder(data, e, attr); e != nil {
		return e.Val(attr)
	}
	return nil
}

// typeName returns the type of an entry as perf shows it: without qualifiers, and an array as a pointer.
func typeName(data *dwarf.Data, e *dwarf.Entry) string {
	stars := ""
	for range longestChain {
		if e = entryAt(data, inherited(data, e, dwarf.AttrType)); e == nil {
			break
		}
		name, _ := e.Val(dwarf.AttrName).(string)
		switch {
		case e.Tag == dwarf.TagStructType:
			return "struct " + name + stars
		case e.Tag == dwarf.TagUnionType:
			return "union " + name + stars
		case e.Tag == dwarf.TagEnumerationType:
			return "enum " + name + stars
		case name != "":
			return name + stars
		case e.Tag == dwarf.TagSubroutineType:
			return "(function_type)" + stars
		case e.Tag == dwarf.TagPointerType, e.Tag == dwarf.TagArrayType:
			stars = "*" + stars
		case e.Tag == dwarf.TagReferenceType, e.Tag == dwarf.TagRvalueReferenceType:
			stars = "&" + stars
		}
	}
	return "void" + stars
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
