package object

import (
	"errors"
	"fmt"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/wire"
)

// btf is what annotation needs of a program's type information.
type btf struct {
	strings   []byte
	functions map[uint32]uint32 // by type id: where the name is
}

// maxBTFText keeps many references to one endless string from taking quadratic time.
const maxBTFText = 1024

func (b btf) text(offset uint32) string {
	return string(elffile.CString(b.strings[:min(uint64(offset)+maxBTFText, uint64(len(b.strings)))], offset))
}

// parseBTF returns as much as it could read, even with an error.
func parseBTF(data []byte) (btf, error) {
	const magic, kindFunction = 0xeb9f, 12
	if len(data) == 0 {
		return btf{}, nil
	}
	big := data[0] == magic>>8
	header := wire.New(data, big)
	if header.U16() != magic {
		return btf{}, errors.New("its BTF has no magic number")
	}
	header.U16() // version and flags
	start := uint64(header.U32())
	part := func() []byte {
		c := wire.New(data, big)
		c.Bytes(start + uint64(header.U32()))
		part := c.Bytes(uint64(header.U32()))
		if c.Err() != nil {
			header.Fail(c.Err())
		}
		return part
	}
	types := wire.New(part(), big)
	b := btf{strings: part(), functions: map[uint32]uint32{}}
	for id := uint32(1); types.Len() > 0 && types.Err() == nil; id++ {
		name, info, _ := types.U32(), types.U32(), types.U32()
		kind := info >> 24 & 0x1f
		size, ok := btfTailSize(kind, uint64(info&0xffff))
		if !ok {
			return b, fmt.Errorf("its BTF has a type of the unknown kind %d", kind)
		}
		types.Bytes(size)
		if kind == kindFunction {
			b.functions[id] = name
		}
	}
	if err := errors.Join(header.Err(), types.Err()); err != nil {
		return b, fmt.Errorf("its BTF is damaged: %w", err)
	}
	return b, nil
}

// btfTailSize returns the number of bytes that follow a type's common part.
func btfTailSize(kind uint32, members uint64) (uint64, bool) {
	switch kind {
	case 2, 7, 8, 9, 10, 11, 12, 16, 18: // pointer, forward, typedef, qualifiers, function, float, type tag
		return 0, true
	case 1, 14, 17: // integer, variable, declaration tag
		return 4, true
	case 3: // array
		return 12, true
	case 6, 13: // enum, prototype
		return 8 * members, true
	case 4, 5, 15, 19: // struct, union, section, 64-bit enum
		return 12 * members, true
	}
	return 0, false
}
