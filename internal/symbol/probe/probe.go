// Package probe finds the place of a probe and of its arguments, and refuses one that would
// count wrongly or harm the program.
package probe

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/record"
)

// FindFile returns the absolute path of a program or library. A name without a slash is
// looked for in PATH, in the working folder, and among the system's libraries.
func FindFile(name string) (string, error) {
	if !strings.Contains(name, "/") {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	_, err := os.Stat(name)
	if err == nil {
		return filepath.Abs(name)
	}
	if strings.ContainsAny(name, "/*?[") {
		return "", err
	}
	triplet := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-linux-gnu"
	for _, dir := range []string{"/usr/lib/" + triplet, "/lib/" + triplet, "/usr/lib64", "/lib64", "/usr/lib", "/lib"} {
		// libc.so is for the linker: programs load libc.so.6.
		paths, _ := filepath.Glob(filepath.Join(dir, strings.TrimSuffix(name, ".so")+".so.*"))
		for _, path := range append(paths, filepath.Join(dir, name)) {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%q is not in PATH, in this folder or among the system's libraries\nGive its path", name)
}

// A site is where in a program a probe goes.
type site struct {
	function     elffile.Symbol
	addr, offset uint64 // in memory, and in the file
	entry        bool   // the arguments are where the caller put them
	isGo         bool
}

func (at site) name() string {
	return fmt.Sprintf("%s+%d", at.function.Name, at.addr-at.function.Start)
}

// locate finds the instruction that is p.Offset bytes into the function p.Symbol, which
// may also be an address as nm prints it, after 0x.
func locate(binary *program, p record.Probe) (site, error) {
	f, addr, err := find(binary, p.Symbol)
	if err != nil {
		return site{}, err
	}
	at, err := locateFrom(binary, f, addr, p)
	if err != nil {
		return site{}, err
	}
	return at, checkInstruction(binary, at)
}

// locateFrom finds the instruction that is p.Offset bytes after an address in a function.
func locateFrom(binary *program, f elffile.Symbol, addr uint64, p record.Probe) (at site, err error) {
	if p.Offset >= f.End-addr {
		return site{}, fmt.Errorf("the offset is beyond the end of %s, which is %d bytes long", p.Symbol, f.End-f.Start)
	}
	addr += p.Offset
	at = site{function: f, entry: addr == f.Start && !isCold(f.Name), isGo: binary.isGo(addr)}
	if at.addr, err = choose(binary, f, addr, at.isGo, p); err != nil {
		return site{}, err
	}
	var ok bool
	if at.offset, ok = binary.offset(at.addr); !ok {
		return site{}, fmt.Errorf("%s has no code at %#x\nProbe the program itself, not its debug file", p.Path, at.addr)
	}
	return at, nil
}

// find returns a function, and the address in it that the symbol stands for.
func find(binary *program, symbol string) (elffile.Symbol, uint64, error) {
	hex, isAddress := strings.CutPrefix(strings.ToLower(symbol), "0x")
	addr, err := strconv.ParseUint(hex, 16, 64)
	if !isAddress || err != nil {
		f, err := match(binary, symbol)
		return f, f.Start, err
	}
	return binary.at(addr, ""), addr, nil
}

// choose checks a place in a function, and returns the address to probe for it.
func choose(binary *program, f elffile.Symbol, addr uint64, isGo bool, p record.Probe) (uint64, error) {
	switch {
	case p.Return && isGo:
		return 0, fmt.Errorf("%s is Go code, which a uretprobe would crash: Go moves stacks, "+
			"and would find the probe's return address on one\n"+
			"Use uprobe: for its calls, or with the +OFFSET of each ret instruction for its returns", p.Symbol)
	case p.Return && addr != f.Start:
		return 0, fmt.Errorf("a return probe must be at a function's entry, and %s starts at %#x", f.Name, f.Start)
	case p.Return && (addr == binary.Entry || isCold(f.Name)):
		return 0, fmt.Errorf("%s is jumped to and never called, "+
			"so a uretprobe would overwrite the program's data in place of a return address\n"+
			"Use uprobe: to count how often it is reached", p.Symbol)
	case binary.IsIndirect(f.Start):
		return 0, fmt.Errorf("%s is an indirect function: the code of that name runs once, "+
			"to choose an implementation\n"+
			"Probe the implementation that this CPU uses, which a profile names", p.Symbol)
	case addr == f.Start && !isGo:
		return addr, nil
	}
	code, err := elffile.CodeOf(f, binary.Instructions)
	if err != nil {
		return 0, err
	}
	instructions, err := disasm.Decode(binary.Machine, code, f.Start)
	if err != nil {
		return 0, fmt.Errorf("cannot find the instructions of %s: %w", p.Symbol, err)
	}
	if addr == f.Start {
		return afterStackCheck(binary.Machine, instructions, addr), nil
	}
	for _, in := range instructions {
		if end := in.Addr + uint64(len(in.Bytes)); in.Addr < addr && addr < end {
			return 0, fmt.Errorf("no instruction starts at %s+%d, and a probe there would corrupt the program\n"+
				"The nearest are at +%d and +%d",
				f.Name, addr-f.Start, in.Addr-f.Start, end-f.Start)
		}
	}
	return addr, nil
}

// afterStackCheck returns where a Go function's body starts. When its stack must grow, or its
// goroutine is preempted, the function is entered again: a probe at the entry would fire twice.
func afterStackCheck(machine elf.Machine, instructions []disasm.Instruction, entry uint64) uint64 {
	const longestCheck = 8
	guard, branch := "0x10(%r14)", "jbe"
	if machine == elf.EM_AARCH64 {
		guard, branch = "[x28, #16]", "b.ls"
	}
	loaded := false
	for _, in := range instructions[:min(longestCheck, len(instructions))] {
		if loaded && in.Mnemonic == branch {
			return in.Addr + uint64(len(in.Bytes))
		}
		loaded = loaded || strings.Contains(in.Operands, guard)
	}
	return entry
}
