package lines

import (
	"path"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Site is a named address.
type Site struct {
	Frames   []stack.Frame // the inlined ones, innermost first, then the function that holds them
	Path     string        // of the file that is mapped there; empty if none is
	Position uint64        // in that file
	Address  uint64        // as a call chain shows it: the position in a user's file, or else the address
}

// Style turns sites into text, which can be kept for every sample that has the site.
// Equal styles give equal texts.
type Style struct {
	fields          Fields
	json, fullPaths bool
}

// Symbols reports whether sites need their symbols.
func (s Style) Symbols() bool { return s.fields.Has(Symbol | SourceLine) }

// Lines reports whether sites need their source lines.
func (s Style) Lines() bool { return s.fields.Has(SourceLine) }

// Data returns the style for addresses of data.
func (s Style) Data() Style {
	s.fields &^= SourceLine
	return s
}

// AppendLeaf appends what follows the address of a sample.
func (s Style) AppendLeaf(text []byte, site *Site) []byte {
	f := &site.Frames[len(site.Frames)-1]
	if s.json {
		return s.appendKeys(text, site, f)
	}
	return s.appendFrame(text, site, f)
}

// AppendLink appends a site's part of a call chain.
func (s Style) AppendLink(text []byte, site *Site) []byte {
	for i := range site.Frames {
		f := &site.Frames[i]
		if s.json {
			text = s.appendKeys(appendAddress(append(text, pick(i > 0, ",", "")+`{"address":`...), site.Address), site, f)
			text = append(strconv.AppendBool(key(text, "inlined"), f.Kind == stack.Inlined), '}')
		} else {
			text = appendNumber(append(text, '\t'), site.Address, 16, 16, ' ')
			text = append(s.appendFrame(text, site, f), '\n')
		}
	}
	return text
}

// End returns the text of one end of a branch, at addr.
func (e *Event) End(site *Site, addr uint64) string {
	var text []byte
	f := &site.Frames[0]
	switch {
	case e.Style.json:
		text = appendAddress(append(text, `{"ip":`...), addr)
		return string(append(e.Style.Data().appendKeys(text, site, f), '}'))
	case e.Fields.Has(Branches):
		text = appendHex(text, addr)
	case e.Fields.Has(BranchSymbols):
		text = appendSymbol(text, f, true)
	default:
		text = appendHex(text, site.Position)
	}
	if e.Fields.Has(Object) {
		text = appendPath(text, site)
	}
	return string(text)
}

func (s Style) appendFrame(dst []byte, site *Site, f *stack.Frame) []byte {
	if s.fields.Has(Symbol) {
		dst = appendSymbol(append(dst, ' '), f, s.fields.Has(Offset))
	}
	if s.fields.Has(Object) && f.Kind != stack.Inlined {
		dst = appendPath(append(dst, ' '), site)
	}
	if s.Lines() && site.Path != "" {
		dst = s.appendLine(append(dst, "\n  "...), f)
	}
	if f.Kind == stack.Inlined {
		dst = append(dst, " (inlined)"...)
	}
	return dst
}

func appendSymbol(dst []byte, f *stack.Frame, withOffset bool) []byte {
	if f.Symbol == "" {
		return append(dst, stack.Unknown...)
	}
	dst = append(dst, safe.Text(f.Symbol)...)
	if withOffset {
		dst = appendHex(append(dst, '+'), f.Address-f.Start)
	}
	return dst
}

func appendPath(dst []byte, site *Site) []byte {
	name := stack.Unknown
	if site.Path != "" {
		name = safe.Text(site.Path)
	}
	return append(append(append(dst, '('), name...), ')')
}

func (s Style) appendLine(dst []byte, f *stack.Frame) []byte {
	if f.File == "" {
		return append(strconv.AppendUint(append(dst, safe.Text(f.Object)+"["...), f.Address, 16), ']')
	}
	file := f.File
	if !s.fullPaths {
		file = path.Base(file)
	}
	return strconv.AppendInt(append(dst, safe.Text(file)+":"...), int64(f.Line), 10)
}

func (s Style) appendKeys(dst []byte, site *Site, f *stack.Frame) []byte {
	if s.fields.Has(Symbol) {
		dst = appendKnown(key(dst, "symbol"), f.Symbol)
	}
	if s.fields.Has(Symbol) && s.fields.Has(Offset) {
		dst = appendCount(key(dst, "offset"), f.Address-f.Start, f.Symbol != "")
	}
	if s.fields.Has(Object) {
		dst = appendKnown(key(dst, "dso"), site.Path)
	}
	if s.Lines() {
		dst = appendCount(key(appendKnown(key(dst, "file"), f.File), "line"), uint64(f.Line), f.Line > 0)
	}
	return dst
}
