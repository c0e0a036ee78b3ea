package filter

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// Names is what a filter keeps. With no members it keeps everything.
type Names map[string]bool

// Keeps reports whether a thing that goes by these names is kept.
func (n Names) Keeps(names ...string) bool {
	return len(n) == 0 || slices.ContainsFunc(names, func(name string) bool { return n[name] })
}

const maxListFile = 16 << 20

// ParseNames reads names separated by commas. file://PATH stands for the lines of a file.
func ParseNames(list string) (Names, error) {
	s := Names{}
	for _, item := range splitNames(list) {
		names := []string{item}
		if path, ok := strings.CutPrefix(strings.TrimSpace(item), "file://"); ok {
			content, err := readList(path)
			if err != nil {
				return nil, err
			}
			names = strings.FieldsFunc(content, func(r rune) bool { return r == '\n' || r == '\r' })
		}
		for _, name := range names {
			if name = strings.TrimSpace(name); name != "" {
				s[name] = true
			}
		}
	}
	return s, nil
}

func readList(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxListFile+1))
	text := strings.TrimPrefix(string(content), "\ufeff")
	switch {
	case err != nil:
		return "", err
	case len(content) > maxListFile:
		return "", fmt.Errorf("%s is over the limit of %d MiB for a list of names", path, maxListFile>>20)
	case slices.Contains(content, 0), strings.TrimSpace(text) == "":
		return "", fmt.Errorf("%s holds no names: save it as UTF-8 text with one on each line", path)
	}
	return text, nil
}

// splitNames splits at commas, but not at those in a C++ name's brackets.
func splitNames(list string) []string {
	var names []string
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case (c == '<' || c == '(') && !strings.HasSuffix(strings.TrimRight(list[:i], "<"), "operator"):
			depth++
		case (c == '>' || c == ')') && depth > 0:
			depth--
		case c == ',' && depth == 0:
			names, start = append(names, list[start:i]), i+1
		}
	}
	return append(names, list[start:])
}
