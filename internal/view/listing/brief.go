package listing

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

func inside(l *annotate.Listing, in *annotate.Instruction) bool {
	return in.Use != disasm.None && in.Target >= l.Start && in.Target < l.End
}

// Arrow returns the mark of an instruction that leaves its place: a jump up or down, a call or a jump
// out of the function, or a return. For any other it is a space.
func Arrow(l *annotate.Listing, in *annotate.Instruction) string {
	name := in.Mnemonic[strings.LastIndexByte(in.Mnemonic, ' ')+1:]
	switch {
	case in.Use == disasm.Jump && inside(l, in) && in.Target > in.Addr:
		return "↓"
	case in.Use == disasm.Jump && inside(l, in):
		return "↑"
	case in.Use == disasm.Jump, in.Use == disasm.Call, name == "call", name == "jmp", name == "blr", name == "br":
		return "→"
	case strings.HasPrefix(name, "ret"):
		return "←"
	}
	return " "
}

// Brief returns an instruction as the browser shows it. address spells a target within the function.
func (o Options) Brief(l *annotate.Listing, in *annotate.Instruction, address func(uint64) string) string {
	text := in.String()
	switch {
	case inside(l, in) && (in.Use != disasm.Call || in.TargetName == ""): // A recursive call goes by name.
		text = strings.Replace(text, strconv.FormatUint(in.Target, 16), address(in.Target), 1)
	case in.TargetName != "":
		text += " <" + in.TargetName + ">"
	case in.Mnemonic == disasm.Unknown || in.Mnemonic == disasm.Bad:
		text += fmt.Sprintf(" % x", in.Bytes)
	}
	if in.Note != "" {
		text += " // " + in.Note
	}
	if o.Raw {
		text = fmt.Sprintf("% -23x %s", in.Bytes, text)
	}
	return text
}

// writeBrief has the layout of perf annotate --stdio2: no zeros, and offsets only where jumps land.
func (p *printer) writeBrief() {
	l, events := p.listing, p.events.Indexes
	offset := func(addr uint64) string { return strconv.FormatUint(addr-l.Start, 16) }
	targets := map[uint64]bool{}
	for _, in := range l.Instructions {
		if in.Use == disasm.Jump {
			targets[in.Target] = true
		}
	}
	total := l.Weights.Sum(events)
	fmt.Fprintf(p, "Samples: %d of event '%s', Event count (approx.): %d, [percent: %s]\n%s() %s\n%s\n",
		total.Samples, safe.Text(p.events.Title), total.Period, p.percentType(), safe.Text(l.Name), safe.Text(l.Path), p.figureTitle())
	digits := len(offset(l.End - 1))
	remark := func(text string) {
		fmt.Fprintf(p, "%*s%s\n", (p.width-1)*len(events)+digits+3, "", safe.Text(text))
	}
	for i := range l.Instructions {
		in := &l.Instructions[i]
		for _, source := range in.Source {
			remark(cmp.Or(strings.TrimSpace(strings.ReplaceAll(source.Text, "\t", " ")), p.place(in.Line.File, source.Number)))
		}
		for _, text := range in.Bytecode {
			remark(text)
		}
		for _, event := range events {
			figure := ""
			if in.Weights.Sum(events).Samples > 0 {
				figure = p.figure(in.Weights, event)
			}
			fmt.Fprintf(p, "%*s ", p.width-2, figure)
		}
		label := ""
		if targets[in.Addr] {
			label = offset(in.Addr) + ":"
		}
		fmt.Fprintf(p, "%*s %s %s", digits+2, label, Arrow(l, in), safe.Text(p.Brief(l, in, offset)))
		p.endInstruction(in)
	}
}
