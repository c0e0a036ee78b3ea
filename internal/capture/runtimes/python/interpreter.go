package python

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

// An interpreter is a file that holds CPython: a program, or the library that programs share.
// Its addresses are the file's own.
type interpreter struct {
	layout            layout
	runtime, codeType uint64
	loop              []span // the code of the evaluation loop
	segments          []elffile.Segment
}

type span struct{ start, size uint64 }

const loopName = "_PyEval_EvalFrameDefault"

// mayBeInterpreter spares looking into every file that is mapped.
func mayBeInterpreter(file string) bool {
	return strings.HasPrefix(strings.TrimPrefix(path.Base(file), "lib"), "python")
}

var errNoInterpreter = errors.New("the file holds no Python")

func readInterpreter(file *mapped.File) (*interpreter, error) {
	return elffile.Guarded(func() (*interpreter, error) {
		image, err := elffile.New(file.Name(), file, file.Info().Size())
		if err != nil {
			return nil, errNoInterpreter
		}
		return interpreterOf(image)
	})
}

func interpreterOf(image *elffile.Image) (*interpreter, error) {
	exported, _ := image.DynamicSymbols()
	symbols := defined(exported)
	// Only the full table tells of a static program, and of the loop's rare paths, which 3.9 needs.
	if exported == nil || symbols[loopName].Size > 0 && symbols["Py_NewRef"].Size == 0 {
		all, _ := image.Symbols()
		symbols = defined(append(all, exported...))
	}
	if _, ok := symbols["PyEval_EvalCode"]; !ok {
		return nil, errNoInterpreter
	}
	in := &interpreter{runtime: symbols["_PyRuntime"].Value, codeType: symbols["PyCode_Type"].Value, segments: image.Segments()}
	for _, name := range []string{loopName, loopName + ".cold"} {
		in.loop = append(in.loop, span{symbols[name].Value, symbols[name].Size})
	}
	minor, err := versionOf(image, symbols)
	switch {
	case err != nil:
		return nil, err
	case image.Machine != elf.EM_X86_64 || runtime.GOARCH != "amd64":
		return nil, errNotAMD64
	case in.runtime == 0 || in.codeType == 0:
		return nil, errors.New("it does not export _PyRuntime")
	}
	_, freeThreaded := symbols["_Py_MergeZeroLocalRefcount"]
	in.layout = layoutOf(minor, freeThreaded)
	if table := dataAt(image, in.runtime, tableSize); minor >= 13 && bytes.HasPrefix(table, []byte(tableCookie)) {
		in.layout.follow(table)
	}
	return in, nil
}

func defined(symbols []elf.Symbol) map[string]elf.Symbol {
	byName := map[string]elf.Symbol{}
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && strings.Contains(s.Name, "Py") {
			byName[s.Name] = s
		}
	}
	return byName
}

// versionOf returns the minor number of a version that can be read.
func versionOf(image *elffile.Image, symbols map[string]elf.Symbol) (uint16, error) {
	const candidate = 0xc // the first level of release whose layout is final
	supported := fmt.Sprintf("sideband reads 3.%d to 3.%d", oldest, newest)
	if s, ok := symbols["Py_Version"]; ok {
		version := binary.LittleEndian.Uint32(append(dataAt(image, s.Value, 4), 0, 0, 0, 0))
		major, minor, level := version>>24, uint16(version>>16&0xff), version>>4&0xf
		switch {
		case major != 3 || minor < oldest || minor > newest:
			return 0, fmt.Errorf("it is version %d.%d, and %s", major, minor, supported)
		case level < candidate:
			return 0, fmt.Errorf("it is an alpha or beta of 3.%d, whose structures may differ", minor)
		}
		return minor, nil
	}
	// Before 3.11, a version shows in the functions that it added.
	if _, ok := symbols["Py_NewRef"]; ok {
		return 10, nil
	}
	if _, ok := symbols["PyFrame_GetCode"]; ok {
		return 9, nil
	}
	return 0, fmt.Errorf("it is older than 3.%d, and %s", oldest, supported)
}

// dataAt returns what a file has at an address, or nil.
func dataAt(image *elffile.Image, addr, size uint64) []byte {
	for _, p := range image.Progs {
		if p.Type == elf.PT_LOAD && addr-p.Vaddr < p.Filesz {
			data, _ := image.Read(addr-p.Vaddr+p.Off, size)
			if uint64(len(data)) == size {
				return data
			}
		}
	}
	return nil
}

// address returns the address of an offset in the file's code. A mapping starts at a page, which may be before its segment.
func (in *interpreter) address(offset uint64) (uint64, bool) {
	const page = 4096
	for _, s := range in.segments {
		if offset >= s.Offset&^(page-1) && offset < s.Offset+s.Size && in.loop[0].start-s.Addr < s.Size {
			return offset - s.Offset + s.Addr, true
		}
	}
	return 0, false
}

// evaluates reports whether an offset in the file is in the evaluation loop.
func (in *interpreter) evaluates(offset uint64) bool {
	addr, _ := in.address(offset)
	return slices.ContainsFunc(in.loop, func(s span) bool { return addr-s.start < s.size })
}
