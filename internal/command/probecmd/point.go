package probecmd

import (
	"errors"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/symbol/probe"
)

// cutPoint splits NAME[@FILE][:LINES] or NAME:LINES@FILE. The colons of C++ and the @ of a symbol's version stay in the name.
func cutPoint(text string) (p probe.Point, lines string, hasLines bool, err error) {
	if strings.Contains(text, ";") {
		return p, "", false, errors.New("sideband does not have perf's patterns of source text. Give a line's number")
	}
	if colon := strings.IndexByte(strings.ReplaceAll(text, "::", "__"), ':'); colon >= 0 {
		var file string
		lines, file, _ = strings.Cut(text[colon+1:], "@")
		text, p.File, hasLines = text[:colon], file, true
	}
	p.Name = text
	name, file, _ := strings.Cut(text, "@")
	if extension := path.Ext(file); len(extension) > 1 && unicode.IsLetter(rune(extension[1])) {
		p.Name, p.File = name, file
	}
	if p.Name == "" {
		p.Name, p.File = p.File, ""
	}
	if p.Name == "" || strings.HasSuffix(p.Name, "*") {
		err = errors.New("give one function or source file: sideband does not have perf's patterns of them")
	}
	return p, lines, hasLines, err
}

func parseLine(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		return 0, fmt.Errorf("%q is no number of a line", text)
	}
	return int(n), nil
}

// parsePoint reads FUNCTION[@FILE][+OFFSET|%return|:LINE] or FILE:LINE. It reports whether only DWARF can find the point.
func parsePoint(text string) (p probe.Point, inSource bool, err error) {
	text, isReturn := strings.CutSuffix(strings.ReplaceAll(text, `\`, ""), "%return")
	text, offset, hasOffset := strings.Cut(text, "+")
	p, line, hasLine, err := cutPoint(text)
	p.Return = isReturn
	switch {
	case err != nil:
	case hasLine && (isReturn || hasOffset):
		err = errors.New("a line cannot have an offset or %return")
	case line != "": // As in perf, a colon alone means line 0.
		p.Line, err = parseLine(line)
	case hasOffset:
		if p.Offset, err = strconv.ParseUint(offset, 0, 64); err != nil {
			err = fmt.Errorf("%q is no offset", offset)
		}
	}
	return p, hasLine || p.File != "", err
}

// parseLines reads FUNCTION[@FILE] or FILE, and then [:FIRST[-LAST|+COUNT]]. Without an end, last is [math.MaxInt].
func parseLines(text string) (first probe.Point, last int, err error) {
	first, lines, hasLines, err := cutPoint(strings.TrimSpace(text))
	if err != nil || !hasLines {
		return first, math.MaxInt, err
	}
	sign := strings.IndexAny(lines+"+", "+-")
	if first.Line, err = parseLine(lines[:sign]); err != nil || sign == len(lines) {
		return first, math.MaxInt, err
	}
	if last, err = parseLine(lines[sign+1:]); err != nil {
		return first, 0, err
	}
	if lines[sign] == '+' {
		last += first.Line - 1
	}
	if last < first.Line {
		err = fmt.Errorf("the lines %s end before they start", lines)
	}
	return first, last, err
}
