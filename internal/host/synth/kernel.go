package synth

import (
	"bufio"
	"bytes"
	"cmp"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// KernelName is what recordings call the kernel's image.
const KernelName = "[kernel.kallsyms]"

// Kernel describes the kernel's code, and then each module's. The error is [object.ErrHidden].
func (s *System) Kernel() ([]*record.Mmap, error) {
	anchor, start, end := s.kernelText()
	if start == 0 || end <= start {
		return nil, object.ErrHidden
	}
	image := s.kernelMapping(KernelName+anchor, start, end-start, object.KernelBuildID)
	image.FileOffset = start // readers find the relocation by comparing it with the anchor's address
	return append([]*record.Mmap{image}, s.modules()...), nil
}

func (s *System) kernelMapping(name string, addr, size uint64, buildID func() ([]byte, error)) *record.Mmap {
	m := &record.Mmap{Mode: record.ModeKernel, PID: -1, Addr: addr, Len: size, Path: name}
	if s.options.BuildID != nil {
		m.BuildID = usable(buildID())
	}
	m.Short = m.BuildID == nil
	return m
}

// kernelText finds the kernel's code. It starts within the first lines of
// kallsyms; printing the rest costs the kernel more than all else in a short
// recording, so the size comes from iomem where that may be read.
func (s *System) kernelText() (anchor string, start, end uint64) {
	size := s.codeSize()
	for addr, name := range s.symbols() {
		switch string(name) {
		case "_text":
			anchor, start = "_text", addr
		case "_stext":
			if anchor == "" {
				anchor, start = "_stext", addr
			}
			if addr == 0 {
				return "", 0, 0
			}
			if size != 0 {
				end = addr + size
			}
		case "_etext":
			return anchor, start, addr
		default:
			if end != 0 && addr > start { // past every alias of the first address
				return anchor, start, end
			}
		}
	}
	return anchor, start, end
}

// IsKernel reports whether a recorded mapping covers exactly the running kernel. The start
// alone proves little: without KASLR every kernel has the same one.
func (s *System) IsKernel(m *record.Mmap) bool {
	anchor, start, end := s.kernelText()
	if start == 0 || m.Path != KernelName+anchor || m.FileOffset != start {
		return false
	}
	if m.Addr+m.Len == end {
		return true
	}
	for addr, name := range s.symbols() { // perf's ends at either, depending on its version
		if addr == m.Addr+m.Len && (string(name) == "_etext" || string(name) == "_edata") {
			return true
		}
	}
	return false
}

// codeSize returns the size of the kernel's code, or 0.
func (s *System) codeSize() uint64 {
	for line := range strings.Lines(text(s.path("proc/iomem"))) {
		if span, ok := strings.CutSuffix(strings.TrimSpace(line), " : Kernel code"); ok {
			from, to, _ := strings.Cut(span, "-")
			first, _ := strconv.ParseUint(from, 16, 64)
			if last, _ := strconv.ParseUint(to, 16, 64); last > first {
				return last - first + 1
			}
		}
	}
	return 0
}

// symbols yields each address of kallsyms with the rest of its line, after the type.
func (s *System) symbols() iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		f, err := os.Open(s.path("proc/kallsyms"))
		if err != nil {
			return
		}
		defer f.Close()
		for lines := bufio.NewScanner(f); lines.Scan(); {
			digits, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
			addr, err := strconv.ParseUint(string(digits), 16, 64)
			if err == nil && len(rest) > 2 && !yield(addr, rest[2:]) {
				return
			}
		}
	}
}

func (s *System) modules() []*record.Mmap {
	var modules []*record.Mmap
	for line := range strings.Lines(text(s.path("proc/modules"))) {
		words := strings.Fields(line) // name, size, users, their names, state, address
		if len(words) < 6 {
			continue
		}
		size, _ := strconv.ParseUint(words[1], 10, 64)
		if addr, _ := strconv.ParseUint(words[5], 0, 64); addr != 0 && size != 0 {
			buildID := func() ([]byte, error) { return object.ModuleBuildID(words[0]) }
			modules = append(modules, s.kernelMapping("["+words[0]+"]", addr, size, buildID))
		}
	}
	// The size counts a module's data too, which need not follow its code.
	slices.SortFunc(modules, func(a, b *record.Mmap) int { return cmp.Compare(a.Addr, b.Addr) })
	for i := 1; i < len(modules); i++ {
		previous := modules[i-1]
		previous.Len = min(previous.Len, modules[i].Addr-previous.Addr)
	}
	return modules
}
