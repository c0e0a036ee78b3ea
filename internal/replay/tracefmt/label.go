package tracefmt

import "strings"

// AppendField appends one field's value. Where the print format shows a number as name=value, that
// text is used, so that a state is "S" and not 1. It reports false if the data is too short.
func (p *Printer) AppendField(dst []byte, f *Format, field Field, data []byte) ([]byte, bool) {
	b, ok := field.Bytes(data)
	if !ok {
		return dst, false
	}
	if first := field.field.shownAt; first >= 0 && !field.field.text {
		if out, ok := p.appendPieces(dst, f.pieces[first:], data); ok {
			return out, true
		}
	}
	var one [1]uint64
	v := f.value(field.field, b, one[:0])
	// The formats of system calls print every argument in hexadecimal, even a size.
	if v.Kind == Address && f.byName["__syscall_nr"] != nil && !strings.Contains(field.field.declared, "*") {
		v.Kind = Unsigned
	}
	return v.appendTo(dst), true
}

// appendPieces appends the first conversion, and those that belong to the same word.
func (p *Printer) appendPieces(dst []byte, pieces []piece, data []byte) ([]byte, bool) {
	s := &p.state
	s.data = data
	s.failed = false
	start := len(dst)
	for i, piece := range pieces {
		if i > 0 && (piece.write == nil || strings.ContainsAny(piece.before, " =")) {
			break
		}
		if i > 0 {
			dst = append(dst, piece.before...)
		}
		dst = piece.write(s, dst)
	}
	return dst, !s.failed && len(dst) > start
}

// findShown notes for each field the conversion that follows its name and an equals sign.
func (f *Format) findShown() {
	for _, field := range f.fields {
		field.shownAt = -1
	}
	for i, piece := range f.pieces {
		text, ok := strings.CutSuffix(piece.before, "=")
		field := f.byName[text[strings.LastIndexAny(text, " ,([")+1:]]
		if ok && f.err == nil && piece.write != nil && field != nil && field.shownAt < 0 {
			field.shownAt = i
		}
	}
}
