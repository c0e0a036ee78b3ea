package annotate

import (
	"cmp"
	"debug/elf"
	"errors"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Listing is a function, instruction by instruction.
type Listing struct {
	*Function
	Machine      elf.Machine
	Instructions []Instruction
}

// Instruction is an instruction with all that is known of it.
type Instruction struct {
	disasm.Instruction
	TargetName string      // such as main+0x1c; empty if unknown
	Note       string      // what the instruction does not tell of itself
	Line       object.Line // the innermost, where calls were inlined
	Source     []Source    // what to show before it, where it starts another line
	Bytecode   []string    // of a BPF program: what the code from here on was made from
	Weights    Weights
}

// SourceText returns the line that an instruction stands for, in a function that [Function.IsSource].
func (in *Instruction) SourceText() string {
	return safe.Text(strings.TrimRight(strings.ReplaceAll(in.Line.Text, "\t", "    "), " \r"))
}

// Source is a line of source. Its text is empty if the file could not be read.
type Source struct {
	Number int
	Text   string
}

// ListingOptions says how much a listing holds.
type ListingOptions struct {
	Lines    bool     // find each instruction's file and line
	Sources  *Sources // with Lines, where to read their text; nil for no source
	Bytecode bool     // add a BPF function's bytecode
	// Decoder, if set, makes a series of listings faster.
	Decoder *disasm.Decoder
	// Respell, if set, may change the mnemonics and operands of a function's instructions.
	Respell func(elf.Machine, []disasm.Instruction) error
}

// Listing disassembles a function.
func (p *Profile) Listing(f *Function, options ListingOptions) (*Listing, error) {
	if f.IsSource() {
		return sourceListing(f, options.Sources)
	}
	if f.file == nil && f.BPF {
		return nil, errors.New("the recording lacks the program's code.\nSee: sideband report --loss")
	} else if f.file == nil {
		return nil, errors.New("the kernel made this code at run time, and gives no copy of it")
	}
	code, err := f.file.Code(f.Symbol)
	if err != nil {
		return nil, err
	}
	l := &Listing{Function: f, Machine: f.file.Machine()}
	decoded, err := cmp.Or(options.Decoder, new(disasm.Decoder)).Decode(l.Machine, code, f.Start)
	if err != nil {
		return nil, err
	}
	l.Instructions = make([]Instruction, len(decoded))
	for i, in := range decoded {
		l.Instructions[i] = Instruction{Instruction: in, TargetName: p.targetName(f, in)}
		if options.Lines {
			if lines := f.file.Lines(in.Addr); len(lines) > 0 {
				l.Instructions[i].Line = lines[0]
			}
		}
	}
	if f.BPF {
		code := bytecodeOf(f)
		l.nameAddresses(code)
		if options.Bytecode {
			l.addBytecode(code, func(addr uint64) string {
				return p.targetName(f, disasm.Instruction{Use: disasm.Call, Target: addr})
			})
		}
	}
	l.markTailCalls(p.programAt, func(addr uint64) []string {
		if f.loaded == nil {
			return nil
		}
		return p.names.JumpTargets(f.loaded, addr)
	})
	if options.Respell != nil { // last, since what goes before reads our own spelling
		if err := options.Respell(l.Machine, decoded); err != nil {
			return nil, err
		}
		for i, in := range decoded {
			l.Instructions[i].Mnemonic, l.Instructions[i].Operands = in.Mnemonic, in.Operands
		}
	}
	for _, h := range f.hits {
		// Code that was patched after it was saved can have samples inside an instruction.
		if i := sort.Search(len(decoded), func(i int) bool { return decoded[i].Addr > h.addr }) - 1; i >= 0 {
			l.Instructions[i].Weights.Add(h.Weights)
		}
	}
	if options.Sources != nil {
		l.interleave(options.Sources)
	}
	return l, nil
}

func (p *Profile) targetName(f *Function, in disasm.Instruction) string {
	if in.Use == disasm.None {
		return ""
	}
	if in.Target >= f.Start && in.Target < f.End {
		return offsetFrom(f.Symbol, in.Target)
	}
	if symbol, ok := f.file.Symbol(in.Target); ok {
		return offsetFrom(symbol, in.Target)
	}
	if !f.generated {
		name, _ := f.file.Import(in.Target)
		return name
	}
	// A helper or a kernel function. Other generated code may since have been replaced.
	target := p.names.InKernel(in.Target)
	if target.Object == nil || target.Object.Kind == machine.Generated {
		return ""
	}
	file, addr := p.names.Place(target)
	if symbol, ok := file.Symbol(addr); ok {
		return offsetFrom(symbol, addr)
	}
	return ""
}

func offsetFrom(symbol object.Symbol, addr uint64) string {
	if addr == symbol.Start {
		return symbol.Name
	}
	return symbol.Name + "+0x" + strconv.FormatUint(addr-symbol.Start, 16)
}

// interleave puts each line before the instructions that start it.
func (l *Listing) interleave(sources *Sources) {
	// A statement may span lines that have no code of their own.
	const maxGap = 5
	var previous object.Line
	root := sources.goSources(l.Path)
	furthest := map[object.Line]int{} // by function and file
	for i := range l.Instructions {
		in := &l.Instructions[i]
		line := in.Line
		if line.Line == 0 || line == previous {
			continue
		}
		previous = line
		if l.generated {
			in.Source = []Source{{line.Line, line.Text}}
			continue
		}
		path, built := line.File, l.file.Modified()
		if root != "" && filepath.IsLocal(path) {
			path, built = filepath.Join(root, path), time.Time{} // they were unpacked together, in any order
		}
		text, scope := sources.lines(path, built), object.Line{Function: line.Function, File: line.File}
		if line.Line < 0 || line.Line > len(text) {
			in.Source = []Source{{Number: line.Line}}
			continue
		}
		first := line.Line
		if shown := furthest[scope]; shown > 0 && shown < first && first-shown <= maxGap {
			first = shown + 1
		}
		furthest[scope] = max(furthest[scope], line.Line)
		for n := first; n <= line.Line; n++ {
			if n == line.Line || strings.TrimSpace(text[n-1]) != "" {
				in.Source = append(in.Source, Source{n, text[n-1]})
			}
		}
	}
}

// HotLine is a source line with the samples of all its instructions.
type HotLine struct {
	File    string
	Number  int
	Weights Weights
}

// HotLines returns the lines that have samples, the heaviest in an event first.
func (l *Listing) HotLines(event int) []HotLine {
	var lines []HotLine
	index := map[object.Line]int{}
	for _, in := range l.Instructions {
		if len(in.Weights) == 0 || in.Line.Line == 0 {
			continue
		}
		key := object.Line{File: in.Line.File, Line: in.Line.Line}
		if _, ok := index[key]; !ok {
			index[key] = len(lines)
			lines = append(lines, HotLine{File: key.File, Number: key.Line})
		}
		lines[index[key]].Weights.Add(in.Weights)
	}
	sorting.Stable(lines, func(a, b HotLine) int { return cmp.Compare(b.Weights.Of(event).Period, a.Weights.Of(event).Period) })
	return lines
}
