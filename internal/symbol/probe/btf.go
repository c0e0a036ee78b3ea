package probe

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/record"
)

// A kernelScope finds the parameters of a kernel function in BTF. Linux can do that itself only from 6.5 on.
type kernelScope struct {
	probe record.Probe
	types *btf // nil until a name is asked for
}

var errNotAtEntry = errors.New("it is known only at the function's entry")

func hostMachine() elf.Machine {
	return map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
}

func (s *kernelScope) nth(n int) (place, string, error) {
	if s.probe.Offset != 0 {
		return place{}, "", errNotAtEntry
	}
	return place{direct: fmt.Sprint("$arg", n)}, "", nil
}

func (s *kernelScope) named(name string) (v value, err error) {
	if s.probe.Offset != 0 {
		return v, errNotAtEntry
	}
	module, function, inModule := strings.Cut(s.probe.Symbol, ":")
	if !inModule {
		function = module
		module = ""
	}
	if s.types == nil {
		if s.types, err = loadBTF(module); err != nil {
			return v, fmt.Errorf("cannot read the kernel's BTF to find a name in: %w. Use $argN", err)
		}
	}
	return s.types.parameter(hostMachine(), function, name)
}

// btf is the kernel's types. Package btf of cilium/ebpf is not used, since package pmu must not link that.
type btf struct {
	types []btfType // by id
	names []byte
}

type btfType struct {
	name       uint32
	kind       uint32
	flag       bool
	sizeOrType uint32
	rest       []byte
}

// The kinds of types.
const (
	btfInt = iota + 1
	btfPointer
	btfArray
	btfStruct
	btfUnion
	btfEnum
	btfForward
	btfTypedef
	btfVolatile
	btfConst
	btfRestrict
	btfFunction
	btfPrototype
	btfVariable
	btfSection
	btfFloat
	btfDeclarationTag
	btfTypeTag
	btfEnum64
)

func loadBTF(module string) (*btf, error) {
	b := new(btf)
	for _, name := range slices.DeleteFunc([]string{"vmlinux", module}, func(name string) bool { return name == "" }) {
		data, err := os.ReadFile("/sys/kernel/btf/" + name)
		if err != nil {
			return nil, err
		}
		if err := b.add(data); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// add reads the kernel's types, or after those a module's, whose ids and names go on from them.
func (b *btf) add(data []byte) error {
	const magic = 0xeb9f
	c := wire.New(data, false)
	if c.U16() != magic {
		return errors.New("it is not BTF")
	}
	c.U16() // the version and flags
	header := uint64(c.U32())
	typesAt, typesLength, namesAt, namesLength := c.U32(), c.U32(), c.U32(), c.U32()
	c.MoveTo(header + uint64(namesAt))
	b.names = append(b.names, c.Bytes(uint64(namesLength))...)
	c.MoveTo(header + uint64(typesAt))
	types := wire.New(c.Bytes(uint64(typesLength)), false)
	if b.types == nil {
		b.types = []btfType{{}} // void
	}
	for types.Len() > 0 && types.Err() == nil {
		t := btfType{name: types.U32()}
		info := types.U32()
		t.kind = info >> 24 & 0x1f
		t.flag = info>>31 != 0
		t.sizeOrType = types.U32()
		if t.kind > btfEnum64 {
			return fmt.Errorf("it has types of the unknown kind %d", t.kind)
		}
		fixed := [btfEnum64 + 1]uint64{btfInt: 4, btfArray: 12, btfVariable: 4, btfDeclarationTag: 4}
		each := [btfEnum64 + 1]uint64{btfStruct: 12, btfUnion: 12, btfEnum: 8, btfPrototype: 8, btfSection: 12, btfEnum64: 12}
		t.rest = types.Bytes(fixed[t.kind] + each[t.kind]*uint64(info&0xffff))
		b.types = append(b.types, t)
	}
	return errors.Join(c.Err(), types.Err())
}

func (b *btf) name(offset uint32) string { return string(elffile.CString(b.names, offset)) }

func (b *btf) at(id uint32) btfType {
	if int(id) >= len(b.types) {
		return btfType{}
	}
	return b.types[id]
}

func (b *btf) parameter(machine elf.Machine, function, name string) (v value, err error) {
	var prototype btfType
	for _, t := range b.types { // A module's function comes last, and wins.
		if t.kind == btfFunction && b.name(t.name) == function {
			prototype = b.at(t.sizeOrType)
		}
	}
	if prototype.kind != btfPrototype {
		return v, fmt.Errorf("the kernel's BTF does not describe %s. Write a module's as MODULE:%[1]s, or use $argN", function)
	}
	var parameters []parameter
	for c := wire.New(prototype.rest, false); c.Len() > 0; {
		name := b.name(c.U32())
		parameters = append(parameters, parameter{b.typeOf(c.U32()), name})
	}
	i := slices.IndexFunc(parameters, func(p parameter) bool { return p.name == name })
	if i < 0 {
		return v, unknownParameter(name, parameters)
	}
	v.valueType = parameters[i].valueType
	v.place, err = byConvention(machine, parameters, i, b.typeOf(prototype.sizeOrType))
	return v, err
}

func (b *btf) typeOf(id uint32) valueType {
	for range longestChain {
		t := b.at(id)
		number := valueType{kind: unsigned, size: int64(t.sizeOrType)}
		switch t.kind {
		case btfTypedef, btfVolatile, btfConst, btfRestrict, btfTypeTag:
			id = t.sizeOrType
		case btfInt, btfEnum, btfEnum64:
			if t.flag || t.kind == btfInt && t.rest[3]&1 != 0 {
				number.kind = signed
			}
			return number
		case btfPointer:
			return valueType{kind: pointer, size: 8, target: func() valueType { return b.typeOf(t.sizeOrType) }}
		case btfArray:
			return valueType{kind: array}
		case btfStruct, btfUnion:
			member := func(name string) (field, bool) { return b.memberOf(t, name) }
			return valueType{kind: composite, size: number.size, member: member}
		default:
			return valueType{}
		}
	}
	return valueType{}
}

// memberOf looks among a composite's members, and inside those that have no name.
func (b *btf) memberOf(parent btfType, name string) (field, bool) {
	for c := wire.New(parent.rest, false); c.Len() > 0; {
		own := b.name(c.U32())
		f := field{valueType: b.typeOf(c.U32())}
		bits := c.U32()
		f.offset = int64(bits / 8)
		switch isBitField := parent.flag && bits>>24 != 0; {
		case own == name && isBitField:
			return field{}, true
		case own == name:
			return f, true
		case own == "" && f.kind == composite:
			if inner, found := f.member(name); found {
				inner.offset += f.offset
				return inner, true
			}
		}
	}
	return field{}, false
}
