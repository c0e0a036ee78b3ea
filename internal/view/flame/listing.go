package flame

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// A listingWriter makes the JSON that web/code.js reads. A page has tens of thousands of rows,
// so they are written directly. A listing has these members:
//
//	problem  why there are no rows, if so
//	samples  by event
//	rows     the instructions, and the lines of source
//	inlined  the functions that rows came from, if any
//
// And a row has these, of which the last three may be absent:
//
//	p  an address, or a file and line
//	t  the text
//	s  true for source
//	w  the periods, by event
//	i  which of the inlined functions it came from, counting from 1
type listingWriter struct {
	events  []int
	out     []byte
	rows    int
	inlined []string
}

// write returns text that is valid until the next call.
func (w *listingWriter) write(code Code) []byte {
	w.out, w.rows, w.inlined = w.out[:0], 0, w.inlined[:0]
	if code.Err != nil {
		w.raw(`{"problem":"`).text(safe.Lines(code.Err.Error())).raw(`","samples":null,"rows":null}`)
		return w.out
	}
	w.raw(`{"samples":[`)
	for i, event := range w.events {
		w.comma(i).number(code.Weights.Of(event).Samples, 10)
	}
	w.raw(`],"rows":[`)
	for i := range code.Listing.Instructions {
		w.instruction(code, &code.Listing.Instructions[i])
	}
	w.raw("]")
	if len(w.inlined) > 0 {
		w.raw(`,"inlined":[`)
		for i, name := range w.inlined {
			w.comma(i).raw(`"`).text(name).raw(`"`)
		}
		w.raw("]")
	}
	return w.raw("}").out
}

// instruction writes the row of an instruction, after those of its source.
func (w *listingWriter) instruction(code Code, in *annotate.Instruction) {
	from := 0
	if in.Line.Function != code.Name {
		from = w.numberOf(safe.Text(in.Line.Function))
	}
	for _, source := range in.Source {
		text := strings.TrimRight(strings.ReplaceAll(source.Text, "\t", "    "), " \r")
		w.openRow().line(in.Line.File, source.Number).raw(`","t":"`).text(safe.Text(text)).raw(`","s":true`)
		w.closeRow(from)
	}
	if code.IsSource() {
		w.openRow().line(in.Line.File, in.Line.Line).raw(`","t":"`).text(in.SourceText())
	} else {
		w.openRow().number(in.Addr, 16).raw(`","t":"`).machineCode(in, code.Name)
	}
	w.raw(`"`)
	if len(in.Weights) > 0 {
		w.raw(`,"w":[`)
		for i, event := range w.events {
			w.comma(i).number(in.Weights.Of(event).Period, 10)
		}
		w.raw("]")
	}
	w.closeRow(from)
}

func (w *listingWriter) machineCode(in *annotate.Instruction, function string) {
	w.text(in.String())
	target := in.TargetName
	if offset, within := strings.CutPrefix(target, function); within && strings.HasPrefix(offset, "+") {
		target = offset
	}
	if target != "" {
		w.text(" <").text(safe.Text(target)).text(">")
	}
	if in.Note != "" {
		w.text(" // ").text(in.Note)
	}
}

func (w *listingWriter) numberOf(inlined string) int {
	if inlined != "" && !slices.Contains(w.inlined, inlined) {
		w.inlined = append(w.inlined, inlined)
	}
	return 1 + slices.Index(w.inlined, inlined)
}

func (w *listingWriter) openRow() *listingWriter { return w.comma(w.rows).raw(`{"p":"`) }

func (w *listingWriter) closeRow(inlined int) {
	if inlined > 0 {
		w.raw(`,"i":`).number(uint64(inlined), 10)
	}
	w.raw("}")
	w.rows++
}

func (w *listingWriter) line(file string, number int) *listingWriter {
	return w.text(safe.Text(path.Base(file))).raw(":").raw(strconv.Itoa(number))
}

func (w *listingWriter) raw(text string) *listingWriter {
	w.out = append(w.out, text...)
	return w
}

// comma goes before any item of a list but the first.
func (w *listingWriter) comma(index int) *listingWriter {
	if index > 0 {
		w.raw(",")
	}
	return w
}

func (w *listingWriter) number(n uint64, base int) *listingWriter {
	w.out = strconv.AppendUint(w.out, n, base)
	return w
}

// text writes a part of a string, escaped as encoding/json does it. So nothing in it can end the script.
func (w *listingWriter) text(text string) *listingWriter {
	const digits = "0123456789abcdef"
	for i := range len(text) {
		switch c := text[i]; {
		case c < ' ' || c >= utf8.RuneSelf:
			quoted, _ := json.Marshal(text[i:]) // It does not fail on a string.
			w.out = append(w.out, quoted[1:len(quoted)-1]...)
			return w
		case c == '"' || c == '\\':
			w.out = append(w.out, '\\', c)
		case c == '<' || c == '>' || c == '&':
			w.out = append(w.out, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		default:
			w.out = append(w.out, c)
		}
	}
	return w
}
